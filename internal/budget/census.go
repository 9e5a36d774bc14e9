package budget

import (
	"cmp"
	"net/netip"
	"time"
)

// Tenant is what shares are worked out for: namespaces first, and then the
// routes of each.
type Tenant struct{ Kind, Namespace, Name string }

// State says what giving up a [Holding] would cost.
type State uint8

// The states.
const (
	// Busy work is moving, or waits for an answer.
	Busy State = iota
	// Stalled work waits for a peer that owes it something: to read what it asked
	// for, or to finish a head or a handshake.
	Stalled
	// Idle is a connection between requests.
	Idle
	// Leaving has been given up, and is about to free what it holds.
	Leaving
)

// Holding is one line of a census: a connection, or a stream of one.
type Holding struct {
	// Tenant is nil while the connection is idle, or before a route is known.
	Tenant *Tenant
	Client netip.Addr
	State  State
	// Age is how long it has been in its state.
	Age time.Duration

	Bytes                    int64
	Connections, Descriptors int32

	Holder Holder
	// Stream is zero for the whole connection.
	Stream uint32
}

// Include adds what another part of the same work holds. Stalled is for how long
// that part has been, or zero.
func (h *Holding) Include(bytes int64, stalled time.Duration) {
	h.Bytes += bytes
	if stalled > 0 && h.State != Leaving && (h.State != Stalled || stalled > h.Age) {
		h.State, h.Age = Stalled, stalled
	}
}

// Comprise relates a connection to the lines of its streams. It is a tenant's only
// if all of them are, or giving it up would harm another.
func (h *Holding) Comprise(streams []Holding) {
	mixed := false
	for i := range streams {
		s := &streams[i]
		if s.Client, s.Holder = h.Client, h.Holder; h.State == Leaving {
			s.State = Leaving
		}
		h.Tenant = cmp.Or(h.Tenant, s.Tenant)
		mixed = mixed || s.Tenant != nil && *s.Tenant != *h.Tenant
	}
	if mixed {
		h.Tenant = nil
	}
}

// Holder is a connection that can give up what it holds. Neither method waits.
type Holder interface {
	// CloseIdle closes it, unless a request has come meanwhile.
	CloseIdle()
	// Shed resets a stream, or for zero the connection.
	Shed(stream uint32)
}
