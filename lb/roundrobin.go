package lb

// smoothSchedule returns one period of a weighted rotation in which the turns
// of each index are spread evenly: 3 and 1 give 0 0 1 0, not 0 0 0 1.
func smoothSchedule(weights []int) []uint16 {
	var total, divisor int
	for _, w := range weights {
		total += w
		for w != 0 {
			divisor, w = w, divisor%w
		}
	}
	schedule := make([]uint16, total/divisor)
	credit := make([]int, len(weights))
	for turn := range schedule {
		best := 0
		for i, w := range weights {
			credit[i] += w
			if credit[i] > credit[best] {
				best = i
			}
		}
		credit[best] -= total
		schedule[turn] = uint16(best)
	}
	return schedule
}
