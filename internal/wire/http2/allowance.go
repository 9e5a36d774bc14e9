package http2

import (
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Allowance limits frames that cause work and carry no message. Time forgives them
// slowly, and useful traffic earns more, so that a busy peer is never mistaken
// for a flood. The zero value is a full allowance.
type Allowance struct {
	spent    int // negative when more has been earned
	forgiven netio.Instant
}

const (
	allowanceBurst    = 1000
	allowanceInterval = 10 * time.Millisecond // forgives one
	maxEarned         = 1 << 16
)

// Spend takes one unit, and reports whether there was one.
func (b *Allowance) Spend(now netio.Instant) bool {
	if n := now.Sub(b.forgiven) / allowanceInterval; n > 0 {
		b.forgiven = b.forgiven.Add(n * allowanceInterval)
		if b.spent > 0 {
			b.spent -= int(min(n, time.Duration(b.spent)))
		}
	}
	b.spent++
	return b.spent <= allowanceBurst
}

// Earn adds n units, and keeps at most so many beyond a full allowance.
func (b *Allowance) Earn(n, most int) { b.spent = max(b.spent-n, -most) }

// chatterPerFrame is what a frame of a message earns. Peers answer one with up
// to two WINDOW_UPDATEs, a PING that measures the path, and a PRIORITY or a reset.
const chatterPerFrame = 4

// chargeChatter pays for a frame that moves no message forward.
func (c *conn) chargeChatter() error {
	if !c.chatter.Spend(c.now) {
		return excess("too many frames without content")
	}
	return nil
}

// chargeReset pays for a stream that a client has wasted, by resetting it or by
// making the server do so. A pod can reset only what it was asked for.
func (c *conn) chargeReset() error {
	if !c.client && !c.resets.Spend(c.now) {
		return excess("too many reset streams")
	}
	return nil
}
