// Package connlimit is the stock router's rate-limit-connections.
package connlimit

import (
	"container/list"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Limits are the three limits on each client address.
type Limits struct {
	Concurrent, TCPRate, HTTPRate Limit
	// Status is what a client over a limit gets. With zero the router hangs up.
	Status int
}

// Limit drops a client whose counter has reached N. Zero and negative values
// are meaningful, hence Set.
type Limit struct {
	Set bool
	N   int
}

// Describe implements a filter.
func (l *Limits) Describe() (name, text string) {
	var parts []string
	add := func(limit Limit, admitted int, span string) {
		if limit.Set {
			parts = append(parts, fmt.Sprint(max(0, admitted), " ", span))
		}
	}
	// The first two count the request that they judge.
	add(l.Concurrent, l.Concurrent.N-1, "at once")
	add(l.TCPRate, l.TCPRate.N-1, "in 3s")
	add(l.HTTPRate, l.HTTPRate.N, "in 10s")
	return "rate limit", strings.Join(parts, ", ") + " for each client"
}

// Phase implements a filter.
func (*Limits) Phase() filter.Phase { return filter.Admit }

// Start implements [filter.Stateful].
func (l *Limits) Start(state *filter.State) filter.Request {
	return &running{l, filter.Keep[limiter](state)}
}

type running struct {
	limits  *Limits
	limiter *limiter
}

func (r *running) Request(f *filter.Flow) filter.Outcome {
	if f.Dry {
		return filter.Outcome{}
	}
	v := r.limiter.enter(f.ClientAddr().Addr(), r.limits, f.Request != nil, f.Start)
	if v == nil {
		return filter.Outcome{Cause: record.CauseRateLimit, Status: r.limits.Status}
	}
	f.Finishers = append(f.Finishers, v)
	return filter.Outcome{}
}

// The stock router's windows and table.
const (
	tcpRateWindow  = 3 * time.Second
	httpRateWindow = 10 * time.Second
	visitorTTL     = 30 * time.Second
	maxVisitors    = 100_000
)

// limiter keeps the rate counters of one route, for each client address.
type limiter struct {
	mu       sync.Mutex
	visitors map[netip.Addr]*visitor
	recency  list.List   // of *visitor, the most recent first
	sweeper  *time.Timer // set while there are visitors
}

type visitor struct {
	limiter   *limiter
	ip        netip.Addr
	place     *list.Element
	seen      netio.Instant
	inFlight  int
	tcp, http rate
}

// enter returns nil if the client is over a limit. The comparisons are the stock
// router's: the two "tcp" limits count the request that is being judged.
func (l *limiter) enter(ip netip.Addr, limits *Limits, isHTTP bool, now netio.Instant) *visitor {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := l.find(ip)
	if v == nil {
		return nil
	}
	v.seen = now
	tcpRate := v.tcp.read(now, tcpRateWindow) + 1
	v.tcp.current++
	if reached(limits.Concurrent, v.inFlight+1) || reached(limits.TCPRate, tcpRate) ||
		isHTTP && reached(limits.HTTPRate, v.http.read(now, httpRateWindow)) {
		return nil
	}
	v.http.current++
	v.inFlight++
	return v
}

func reached(limit Limit, count int) bool { return limit.Set && count >= limit.N }

func (v *visitor) Finish(*filter.Flow) {
	v.limiter.mu.Lock()
	defer v.limiter.mu.Unlock()
	v.inFlight--
}

// find makes room in a full table by forgetting the least recent client. It
// returns nil if that one is still being served.
func (l *limiter) find(ip netip.Addr) *visitor {
	if v := l.visitors[ip]; v != nil {
		l.recency.MoveToFront(v.place)
		return v
	}
	for tries := 0; len(l.visitors) >= maxVisitors; tries++ {
		if tries == 16 {
			return nil
		}
		l.retireOldest(netio.Now())
	}
	if l.visitors == nil {
		l.visitors = map[netip.Addr]*visitor{}
		l.sweeper = time.AfterFunc(visitorTTL, func() { l.sweep(netio.Now()) })
	}
	v := &visitor{limiter: l, ip: ip}
	l.visitors[ip], v.place = v, l.recency.PushFront(v)
	return v
}

func (l *limiter) retireOldest(now netio.Instant) {
	if v := l.recency.Back().Value.(*visitor); v.inFlight > 0 {
		v.seen = now
		l.recency.MoveToFront(v.place)
	} else {
		l.recency.Remove(v.place)
		delete(l.visitors, v.ip)
	}
}

func (l *limiter) sweep(now netio.Instant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.recency.Len() > 0 && now.Sub(l.recency.Back().Value.(*visitor).seen) >= visitorTTL {
		l.retireOldest(now)
	}
	if l.recency.Len() == 0 {
		l.visitors, l.sweeper = nil, nil
	} else {
		l.sweeper.Reset(visitorTTL / 2)
	}
}

// rate estimates the events in a sliding window: those of the current period,
// and the part of the previous period that the window still covers.
type rate struct {
	start             netio.Instant // of the current period
	current, previous int
}

func (r *rate) read(now netio.Instant, window time.Duration) int {
	switch age := now.Sub(r.start); {
	case r.start == 0 || age >= 2*window:
		*r = rate{start: now}
	case age >= window:
		*r = rate{start: r.start.Add(window), previous: r.current}
	}
	covered := min(window, window-now.Sub(r.start))
	return r.current + int(time.Duration(r.previous)*covered/window)
}
