package lb

// leastConnWindow bounds the cache lines that one pick touches.
const leastConnWindow = 64

// leastLoaded starts its scan at the next target in turn, so that equally
// loaded ones share the work.
func leastLoaded[T Target](targets []T, turn uint32, loadOf func(T) int) T {
	n := len(targets)
	i := int(turn % uint32(n))
	best := targets[i]
	least := loadOf(best)
	for left := min(n, leastConnWindow) - 1; left > 0 && least > 0; left-- {
		if i++; i == n {
			i = 0
		}
		if load := loadOf(targets[i]); load < least {
			best, least = targets[i], load
		}
	}
	return best
}
