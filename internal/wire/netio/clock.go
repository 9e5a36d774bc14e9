package netio

import (
	"math"
	"time"
)

// Instant is a reading of the monotonic clock. It is never zero, so zero can
// mean "not set". Reading it costs half of time.Now, which reads two clocks.
type Instant int64

// Never is later than every other Instant.
const Never Instant = math.MaxInt64

var epoch = time.Now().Add(-time.Second)

// Now returns the current Instant.
func Now() Instant { return Instant(time.Since(epoch)) }

// Add returns i+d.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d) }

// Sub returns i-j.
func (i Instant) Sub(j Instant) time.Duration { return time.Duration(i - j) }

// Time returns i on the wall clock, as that is set now.
func (i Instant) Time() time.Time {
	now := time.Now()
	return now.Add(time.Duration(i) - now.Sub(epoch))
}
