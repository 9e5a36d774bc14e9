package http3

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/quic-go/quic-go"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const (
	// connCost covers QUIC's and TLS's records of a connection, and its goroutines.
	connCost = 96 << 10
	// streamCost covers a request, and its two small buffers.
	streamCost = netio.ExchangeCost + headBuffer + outputBuffer

	// A connection's window is larger than a stream's, so that one stalled upload leaves room for others.
	streamWindow, maxStreamWindow = 128 << 10, 4 << 20
	connWindow, maxConnWindow     = 256 << 10, 6 << 20
)

// account is a connection's part of the memory budget, from its first packet on.
// QUIC does not say what it has buffered, so the most that it may have is charged:
// the receive window while any request is still arriving, and the congestion window
// while a census finds requests.
type account struct {
	remote netip.AddrPort
	began  netio.Instant
	meter  budget.Meter
	// settled is set when the handshake has ended, either way.
	settled atomic.Bool

	windows                   sync.Mutex
	window, receivers, flight int64
}

type accountKey struct{}

func accountOf(ctx context.Context) *account { return ctx.Value(accountKey{}).(*account) }

func (a *account) countReceiving(on bool) {
	a.windows.Lock()
	defer a.windows.Unlock()
	if on {
		if a.receivers++; a.receivers == 1 {
			a.meter.Add(int(a.window))
		}
	} else if a.receivers--; a.receivers == 0 {
		a.meter.Add(-int(a.window))
	}
}

// chargeFlight sets what may be unacknowledged, and returns each receiving stream's part of the window.
func (a *account) chargeFlight(flight int64) int64 {
	a.windows.Lock()
	defer a.windows.Unlock()
	a.meter.Add(int(flight - a.flight))
	a.flight = flight
	return a.window / max(1, a.receivers)
}

func allowLargerWindow(conn *quic.Conn, delta uint64) bool {
	if budget.Reached(budget.Shrinking) {
		return false
	}
	a := accountOf(conn.Context())
	a.windows.Lock()
	defer a.windows.Unlock()
	if a.window += int64(delta); a.receivers > 0 {
		a.meter.Add(int(delta))
	}
	return true
}
