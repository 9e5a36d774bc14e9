package record

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const (
	// keptFailures is the size of a route's ring.
	keptFailures = 8
	// failureRun is how long further failures with the same cause join an entry,
	// so that a flood of one kind costs little and does not push out the others.
	failureRun = 10 * time.Second
	// keptText bounds each piece of text that came from a peer.
	keptText = 160
)

// Failures counts a route's failed exchanges by cause, and keeps the latest.
type Failures struct {
	byCause [Causes]atomic.Uint64

	mu     sync.Mutex
	recent []Failure // oldest first
}

// Failure describes the first of a run of exchanges that failed alike.
type Failure struct {
	At netio.Instant
	// Cause is CauseNone for a 5xx of the pod's own.
	Cause  Cause
	Count  int
	Status int
	Client netip.Addr
	// Path lacks the query, which may hold a token.
	Method, Host, Path string
	Pod                string
	Endpoint           netip.AddrPort
	Detail             string
}

func (f *Failures) add(r *Record) {
	f.byCause[r.Cause].Add(1)
	// The ring is a sample, and no request waits to be in it.
	if !f.mu.TryLock() {
		return
	}
	defer f.mu.Unlock()
	for i := range f.recent {
		if run := &f.recent[i]; run.Cause == r.Cause && r.End.Sub(run.At) < failureRun {
			run.Count++
			return
		}
	}
	if len(f.recent) == keptFailures {
		f.recent = slices.Delete(f.recent, 0, 1)
	}
	f.recent = append(f.recent, describeFailure(r))
}

func describeFailure(r *Record) Failure {
	keep := func(text string) string { return strings.Clone(text[:min(len(text), keptText)]) }
	f := Failure{
		At: r.End, Cause: r.Cause, Count: 1, Status: r.Status, Client: r.ClientAddr().Addr(),
		Host: keep(r.Conn.SNI),
	}
	if r.Request != nil {
		f.Method, f.Host, f.Path = keep(r.Request.Method), keep(r.Host), keep(r.Path())
	}
	if e := r.Upstream.Endpoint; e != nil {
		f.Pod, f.Endpoint = e.Pod, e.Addr
	}
	if r.Err != nil {
		f.Detail = keep(r.Err.Error())
	}
	return f
}

// Count returns how many exchanges failed for this cause.
func (f *Failures) Count(c Cause) uint64 { return f.byCause[c].Load() }

// Recent returns the latest failures, newest first. A nil f has none.
func (f *Failures) Recent() []Failure {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	recent := slices.Clone(f.recent)
	slices.Reverse(recent)
	return recent
}
