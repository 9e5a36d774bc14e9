package admin

import (
	"maps"
	"net/netip"
	"sync"
	"time"
)

// pace allows a burst of wrong passwords, and then one for each interval.
type pace struct {
	burst    int
	interval time.Duration
}

var (
	clientPace = pace{5, 10 * time.Second}
	// strangersPace is for all clients together that have not logged in lately, so
	// that many addresses guess no faster, and cannot lock out a known scraper.
	strangersPace = pace{30, time.Second}
)

// A debt is the time by which the wrong passwords so far will have been paid for.
func (p pace) allows(debt, now time.Time) bool {
	return debt.Sub(now) <= time.Duration(p.burst-1)*p.interval
}

func (p pace) charge(debt, now time.Time) time.Time {
	return now.Add(max(debt.Sub(now), 0) + p.interval)
}

const (
	knownFor = 24 * time.Hour
	maxKnown = 1024
)

// guesses limits how fast a password can be tried. Its zero value is ready.
type guesses struct {
	mu sync.Mutex
	// debts stays small, since only a guess that is heard adds to it.
	debts     map[netip.Prefix]time.Time
	strangers time.Time
	known     map[netip.Prefix]time.Time
}

// admit reports whether a client's try may be answered, and counts it if it is wrong.
func (g *guesses) admit(addr netip.Addr, right bool, now time.Time) bool {
	bits := min(addr.BitLen(), 64) // One IPv6 host has a whole /64,
	if addr.IsLoopback() {
		bits = 8 // and this one all of 127/8.
	}
	client, _ := addr.Prefix(bits) // That length fits.
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.debts == nil {
		g.debts, g.known = map[netip.Prefix]time.Time{}, map[netip.Prefix]time.Time{}
	}
	stranger := !addr.IsLoopback() && now.Sub(g.known[client]) > knownFor
	if !clientPace.allows(g.debts[client], now) || stranger && !strangersPace.allows(g.strangers, now) {
		return false
	}
	if right {
		if stranger {
			maps.DeleteFunc(g.known, func(_ netip.Prefix, last time.Time) bool { return now.Sub(last) > knownFor })
		}
		if !stranger || len(g.known) < maxKnown {
			g.known[client] = now
		}
		return true
	}
	maps.DeleteFunc(g.debts, func(_ netip.Prefix, debt time.Time) bool { return debt.Before(now) })
	if g.debts[client] = clientPace.charge(g.debts[client], now); stranger {
		g.strangers = strangersPace.charge(g.strangers, now)
	}
	return true
}
