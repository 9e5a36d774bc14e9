// Package mirror sends copies of requests to a second backend, and discards its answers.
package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// To copies a request once its own exchange is over, so it never waits for the mirror.
type To struct {
	// Backend is an index of the route's backends, and Name says which for people.
	Backend int
	Name    string
	// Share is the part of the requests that are copied, from 0 to 1.
	Share float64
}

// What exceeds a limit is not copied.
const (
	maxBody     = 64 << 10
	maxPerRoute = 64
	maxInAll    = 512
	timeout     = 5 * time.Second
)

var inAll atomic.Int32

// Describe implements a filter.
func (to *To) Describe() (name, text string) {
	return "mirror", fmt.Sprintf("%g%% to %s", to.Share*100, to.Name)
}

// Phase implements a filter.
func (*To) Phase() filter.Phase { return filter.Stamp }

// Start implements [filter.Stateful].
func (to *To) Start(state *filter.State) filter.Request {
	return &running{to, filter.Keep[inFlight](state), state.Send}
}

type inFlight struct{ atomic.Int32 }

type running struct {
	to       *To
	inFlight *inFlight
	send     func(int, *message.Request, []byte, time.Duration)
}

// Request takes a place at once, since the body is kept from now on.
func (r *running) Request(f *filter.Flow) filter.Outcome {
	if f.Dry || f.Request.Upgrade != "" || f.Request.Length > maxBody || rand.Float64() >= r.to.Share {
		return filter.Outcome{}
	}
	if ours, all := r.inFlight.Add(1), inAll.Add(1); ours > maxPerRoute || all > maxInAll {
		r.leave()
	} else {
		f.KeepBody, f.Finishers = maxBody, append(f.Finishers, r)
	}
	return filter.Outcome{}
}

func (r *running) leave() {
	r.inFlight.Add(-1)
	inAll.Add(-1)
}

func (r *running) Finish(f *filter.Flow) {
	if f.Request.HasBody && !f.BodyKept {
		r.leave()
		return
	}
	req, body := *f.Request, f.Body
	req.Method, req.Target, req.Host, req.Origin = strings.Clone(req.Method), strings.Clone(req.Target), strings.Clone(req.Host), ""
	req.Fields = make(message.Fields, 0, len(f.Request.Fields))
	for _, line := range f.Request.Fields {
		if line.Name != "expect" {
			req.Fields.Add(strings.Clone(line.Name), strings.Clone(line.Value))
		}
	}
	go func() {
		defer r.leave()
		r.send(r.to.Backend, &req, body, timeout)
	}()
}

// Config is a mirror.
type Config struct {
	To      filter.Words `json:"to" short:"" required:"" doc:"On a Route, SERVICE or SERVICE:PORT of its namespace. In the config file, addresses."`
	Percent *float64     `json:"percent,omitempty" doc:"The share of requests that is copied; 100 by default."`
}

// Build implements [filter.Config].
func (c *Config) Build(site *filter.Site) (table.Filter, error) {
	percent := *cmp.Or(c.Percent, new(100.0))
	if !(percent >= 0 && percent <= 100) {
		return nil, errors.New("percent: expected 0 to 100")
	}
	backend, err := site.Backend(c.To)
	if err != nil {
		return nil, fmt.Errorf("to: %w", err)
	}
	return &To{backend, strings.Join(c.To, ", "), percent / 100}, nil
}
