package direct

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/internal/pause"
)

const (
	// defaultRefresh is how often a name is looked up. The system's resolver
	// does not tell how long an answer lasts.
	defaultRefresh = 10 * time.Second
	// retryDelay replaces it while lookups fail.
	retryDelay = 2 * time.Second
	// minGap bounds the lookups that failed connects can cause.
	minGap        = 250 * time.Millisecond
	lookupTimeout = 5 * time.Second
)

// answer is the outcome of one lookup.
type answer struct {
	name string
	ips  []netip.Addr
	err  error
}

// lookup returns a name's addresses in order, or an error, never neither.
func lookup(ctx context.Context, resolver *net.Resolver, name string) answer {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := resolver.LookupNetIP(ctx, "ip", name)
	a := answer{name: name, err: err}
	for _, ip := range found {
		// Blocking resolvers answer 0.0.0.0, which would reach this machine.
		if ip = ip.Unmap(); !ip.IsUnspecified() && !ip.IsMulticast() {
			a.ips = append(a.ips, ip)
		}
	}
	slices.SortFunc(a.ips, netip.Addr.Compare)
	if a.ips = slices.Compact(a.ips); err == nil && a.ips == nil {
		a.err = errors.New("lookup " + name + ": no usable address")
	}
	return a
}

// track looks a name up until ctx ends. Each name has a goroutine of its own,
// so that a slow one delays no other.
func (s *Source) track(ctx context.Context, name string, answers chan<- answer, again <-chan struct{}) {
	for {
		a := lookup(ctx, s.config.Resolver, name)
		if ctx.Err() != nil {
			return
		}
		select {
		case answers <- a:
		case <-ctx.Done():
			return
		}
		wait := s.config.Refresh
		if a.err != nil {
			wait = min(wait, retryDelay)
		}
		due := time.After(wait)
		if !pause.For(ctx, min(wait, minGap)) {
			return
		}
		select {
		case <-due:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}

// ConnectFailed has the names of an address looked up again at once, since it may
// have moved. It does not block.
func (s *Source) ConnectFailed(addr netip.AddrPort) {
	if byAddress := s.again.Load(); byAddress != nil {
		for _, again := range (*byAddress)[addr.Addr()] {
			pause.Wake(again)
		}
	}
}

// tracker is the goroutine of one name.
type tracker struct {
	stop  context.CancelFunc
	again chan struct{}
}

func (r *run) indexTrackers() {
	byAddress := map[netip.Addr][]chan struct{}{}
	for name, t := range r.trackers {
		for _, ip := range r.answers[name] {
			byAddress[ip] = append(byAddress[ip], t.again)
		}
	}
	r.again.Store(&byAddress)
}
