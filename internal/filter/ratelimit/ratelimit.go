// Package ratelimit limits how often each client may ask, by the generic cell rate
// algorithm: each request is due an interval after the last, and may be early by a burst.
package ratelimit

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Limit admits Rate requests in each Per, and Burst at once.
type Limit struct {
	Rate  int
	Per   time.Duration
	Burst int
	// Header, in lower case, tells clients apart. Without one, or where a request
	// lacks it, their addresses do.
	Header string
	// Status is what the excess gets.
	Status int
	// Except are the clients that it does not count.
	Except []netip.Prefix
}

// Describe implements a filter.
func (l *Limit) Describe() (name, text string) {
	return "rate limit", fmt.Sprintf("%d in %s for each %s, and %d at once", l.Rate, l.Per, cmp.Or(l.Header, "client"), l.Burst)
}

// Phase implements a filter.
func (*Limit) Phase() filter.Phase { return filter.Admit }

// Start implements [filter.Stateful].
func (l *Limit) Start(state *filter.State) filter.Request {
	interval := max(l.Per/time.Duration(l.Rate), 1)
	return &running{
		limit: l, clients: filter.Keep[clients](state), store: state.Env.Limits, interval: interval,
		// A route may have several limits, and an edit makes a new one.
		prefix: fmt.Sprint(state.Owner.Kind, ":", state.Owner, ":", interval, ":"),
	}
}

type running struct {
	limit    *Limit
	clients  *clients
	store    filter.LimitStore
	prefix   string
	interval time.Duration
}

func (r *running) Request(f *filter.Flow) filter.Outcome {
	ip := f.ClientAddr().Addr()
	if f.Dry || slices.ContainsFunc(r.limit.Except, func(p netip.Prefix) bool { return p.Contains(ip) }) {
		return filter.Outcome{}
	}
	wait := r.take(r.keyOf(f, ip), f.Start)
	if wait == 0 {
		return filter.Outcome{}
	}
	f.Reply.Add("retry-after", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
	return filter.Outcome{Cause: record.CauseRateLimit, Status: r.limit.Status}
}

// key is a digest, since a header's value may be long, and is often a credential.
type key [16]byte

func (r *running) keyOf(f *filter.Flow, ip netip.Addr) key {
	var value string
	if r.limit.Header != "" && f.Request != nil {
		// With every line, a client could add one of its own to look new each time.
		if i := slices.IndexFunc(f.Request.Fields, func(line message.Field) bool { return line.Name == r.limit.Header }); i >= 0 {
			value = f.Request.Fields[i].Value
			f.SetOwn(r.limit.Header, value)
		}
	}
	var address [16]byte
	if value == "" {
		if address = ip.As16(); ip.Is6() {
			clear(address[8:]) // one subscriber has a whole /64
		}
	}
	digest := filter.DigestOf(r.prefix, value, message.Borrow(address[:]))
	return key(digest[:])
}

// take returns zero, or how long the client has to wait.
func (r *running) take(k key, now netio.Instant) time.Duration {
	slack := r.interval * time.Duration(r.limit.Burst-1)
	if r.store == nil {
		return r.clients.take(k, now, r.interval, slack)
	}
	// A client that has been refused costs the store nothing until it is due.
	if wait := r.clients.waiting(k, now, slack); wait > 0 {
		return wait
	}
	wait, err := r.store.Take(r.prefix+hex.EncodeToString(k[:]), r.interval, slack)
	if err != nil {
		return r.clients.take(k, now, r.interval*time.Duration(r.store.Routers()), slack)
	}
	if wait > 0 {
		r.clients.putOff(k, now.Add(wait+slack))
	}
	return wait
}

// maxClients is the most that a route remembers. Beyond it any one is forgotten.
const maxClients = 100_000

// clients holds when each client's next request is due, unless that has passed.
type clients struct {
	mu      sync.Mutex
	due     map[key]netio.Instant
	sweeper *time.Timer // set while due is not nil
}

const sweepInterval = 10 * time.Second

func (c *clients) waiting(k key, now netio.Instant, slack time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.due[k].Sub(now) - slack
}

func (c *clients) take(k key, now netio.Instant, interval, slack time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := c.due[k]
	if wait := due.Sub(now) - slack; wait > 0 {
		return wait
	}
	c.set(k, max(due, now).Add(interval))
	return 0
}

func (c *clients) putOff(k key, due netio.Instant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set(k, due)
}

func (c *clients) set(k key, due netio.Instant) {
	if c.due == nil {
		c.due, c.sweeper = map[key]netio.Instant{}, time.AfterFunc(sweepInterval, c.sweep)
	}
	if _, known := c.due[k]; !known && len(c.due) >= maxClients {
		for other := range c.due {
			delete(c.due, other)
			break
		}
	}
	c.due[k] = due
}

func (c *clients) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := netio.Now()
	if maps.DeleteFunc(c.due, func(_ key, due netio.Instant) bool { return due < now }); len(c.due) == 0 {
		c.due, c.sweeper = nil, nil
	} else {
		c.sweeper.Reset(sweepInterval)
	}
}

// Config is a rate limit.
type Config struct {
	Rate   string `json:"rate" short:"" required:"" doc:"Requests for each client, as in 10/s, 600/m or 1000/h."`
	Burst  int    `json:"burst,omitempty" doc:"How many may come at once; by default the rate's number."`
	Header string `json:"header,omitempty" doc:"The header that tells clients apart. By default, and where it is missing, the address does."`
}

var rate = regexp.MustCompile(`^([1-9]\d{0,8}) ?r? ?/ ?(s|m|h|d)(?:ec|econd|in|inute|our|ay)?$`)

// Build implements [filter.Config].
func (c *Config) Build(*filter.Site) (table.Filter, error) {
	m := rate.FindStringSubmatch(strings.ToLower(c.Rate))
	if m == nil {
		return nil, errors.New("rate: expected a number and a time, as in 10/s, 600/m or 1000/h")
	}
	l := &Limit{Per: map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}[m[2]], Status: 429}
	l.Rate, _ = strconv.Atoi(m[1])
	if l.Burst = cmp.Or(c.Burst, l.Rate); l.Burst < 1 || l.Burst > 1000*l.Rate {
		return nil, errors.New("burst: expected 1 to a thousand times the rate")
	}
	var err error
	if c.Header != "" {
		l.Header, err = filter.HeaderName(c.Header)
	}
	return l, err
}
