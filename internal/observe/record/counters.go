package record

import "sync/atomic"

// Counters are the running totals of a route, or of one endpoint on a route.
// They live as long as it does, whatever edits it goes through. The zero value
// is ready for use.
type Counters struct {
	current, peak atomic.Int32
}

// Enter counts an exchange as in flight, and returns how many now are.
func (c *Counters) Enter() int {
	n := c.current.Add(1)
	for peak := c.peak.Load(); n > peak && !c.peak.CompareAndSwap(peak, n); {
		peak = c.peak.Load()
	}
	return int(n)
}

// Leave undoes Enter.
func (c *Counters) Leave() { c.current.Add(-1) }

// InFlight returns how many exchanges are in flight, and the most there were.
func (c *Counters) InFlight() (current, peak int) {
	return int(c.current.Load()), int(c.peak.Load())
}
