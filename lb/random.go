package lb

import "math/rand/v2"

func betterOfTwo[T Target](targets []T, loadOf func(T) int) T {
	if len(targets) == 1 {
		return targets[0]
	}
	n, draw := uint32(len(targets)), rand.Uint64()
	i, j := below(uint32(draw), n), below(uint32(draw>>32), n-1)
	if j >= i {
		j++
	}
	a, b := targets[i], targets[j]
	if loadOf(b) < loadOf(a) {
		return b
	}
	return a
}

// anyOf returns an accepted target at random. It draws before it scans, because
// a scan favours whichever target follows a run of refused ones.
func anyOf[T Target](targets []T, accept func(T) bool) (none T, ok bool) {
	const draws = 16
	n := len(targets)
	if n == 0 {
		return none, false
	}
	for range min(draws, 4*(n-1)) {
		if t := targets[rand.IntN(n)]; accept(t) {
			return t, true
		}
	}
	start := rand.IntN(n)
	for i := range n {
		if t := targets[(start+i)%n]; accept(t) {
			return t, true
		}
	}
	return none, false
}
