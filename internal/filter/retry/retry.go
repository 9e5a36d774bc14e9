// Package retry sends a request to another pod after a status that calls for it.
package retry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Policy applies only to requests that can be repeated: those with an idempotent
// method, whose body, if any, came with the head.
type Policy struct {
	Statuses []int
	// Failures adds a pod that closes the connection, or times out, before it answers.
	Failures bool
	// Retries is how many tries may follow the first, each after Backoff.
	Retries int
	Backoff time.Duration
}

// Describe implements a filter.
func (p *Policy) Describe() (name, text string) {
	causes := strings.Trim(fmt.Sprint(p.Statuses), "[]")
	if p.Failures {
		causes = strings.TrimPrefix(causes+", a lost connection or a timeout", ", ")
	}
	return "retry", fmt.Sprintf("up to %d after %s", p.Retries, causes)
}

// Phase implements a filter.
func (*Policy) Phase() filter.Phase { return filter.Stamp }

// Start implements [filter.Stateful].
func (p *Policy) Start(state *filter.State) filter.Request {
	return &running{p, filter.Keep[budget](state)}
}

// The budget keeps retries from multiplying the load on pods that all fail. Each
// request earns a fifth of a retry, and each second earns ten.
const (
	retryCost  = 100 * time.Millisecond
	perRequest = retryCost / 5
	maxDebt    = 20 * retryCost
)

type budget struct {
	// paidOff is the Instant at which the retries so far will have been earned.
	paidOff atomic.Int64
}

type running struct {
	policy *Policy
	*budget
}

func (r *running) Request(f *filter.Flow) filter.Outcome {
	if f.Retry = r; !f.Dry && r.paidOff.Load() > int64(f.Start) {
		r.paidOff.Add(-int64(perRequest))
	}
	return filter.Outcome{}
}

func (r *running) CoversFailures() bool { return r.policy.Failures }

func (r *running) Again(status, tries int) (time.Duration, bool) {
	called := slices.Contains(r.policy.Statuses, status) || status == filter.NoStatus && r.policy.Failures
	for called && tries <= r.policy.Retries {
		now, was := netio.Now(), r.paidOff.Load()
		next := max(now, netio.Instant(was)).Add(retryCost)
		if next.Sub(now) > maxDebt {
			break
		}
		if r.paidOff.CompareAndSwap(was, int64(next)) {
			return r.policy.Backoff, true
		}
	}
	return 0, false
}

// Config is a retry policy.
type Config struct {
	Statuses filter.Words    `json:"statuses" short:"" required:"" doc:"The statuses, from 400 to 599, after which another pod is tried."`
	Retries  int             `json:"retries,omitempty" doc:"How many tries may follow the first, up to 5; 2 by default."`
	Backoff  filter.Duration `json:"backoff,omitempty" doc:"The pause before each, up to 5s; none by default."`
}

// Build implements [filter.Config].
func (c *Config) Build(*filter.Site) (table.Filter, error) {
	p := &Policy{Retries: cmp.Or(c.Retries, 2), Backoff: time.Duration(c.Backoff)}
	for _, text := range c.Statuses {
		status, _ := strconv.Atoi(text)
		if status < 400 || status > 599 {
			return nil, fmt.Errorf("statuses: %.20q is not from 400 to 599", text)
		}
		p.Statuses = append(p.Statuses, status)
	}
	switch {
	case p.Statuses == nil:
		return nil, errors.New("statuses: required")
	case p.Retries < 1 || p.Retries > 5 || p.Backoff > 5*time.Second:
		return nil, errors.New("expected 1 to 5 retries, and a backoff of at most 5s")
	}
	return p, nil
}
