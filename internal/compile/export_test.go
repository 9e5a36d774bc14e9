package compile

import "sync"

const RestPerEndpoint, MaxRest = restPerEndpoint, maxRest

// Held returns how many things of each kind the compiler remembers.
func (c *Compiler) Held() []int {
	return []int{len(c.routes), len(c.namespaces), len(c.secrets), c.services.Len(), c.slices.Len()}
}

func (e *Engine) Resting() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.pace)
}

// Memoised returns how many parsed certificates and CAs can be found again.
func Memoised() (n int) {
	for _, values := range []*sync.Map{(*sync.Map)(&chains.Memo), (*sync.Map)(&authorities.Memo)} {
		for range values.Range {
			n++
		}
	}
	return n
}
