// Package outlier judges each endpoint of a service against the others, by the
// outcomes of requests. It does no I/O and reads no clock.
//
//	Normal ─▶ Suspect ─▶ Ejected ⇄ OnTrial ⇄ Probation
//	   ▲─────────┴───────────────────────────────┘
//
// Failures that the service's past does not explain make an endpoint a suspect.
// Chance then sends most of its requests to its peers instead, and the outcomes of
// the two lots are compared. Only a difference that chance cannot explain ejects it,
// so neither what all endpoints do alike nor what one client sends ejects any. The
// router's zone is suspected in the same way, since that gets most requests however
// many endpoints it has.
//
// Evidence is counted in outcomes and weighed in bits (a likelihood ratio's
// logarithm), so the rate of requests does not matter. An endpoint gives at most
// one sample in [sampleGap]; any other request only reads a few atomic values.
package outlier

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Standing is what the outcomes say of an endpoint.
type Standing uint32

// The standings. From Ejected on, an endpoint gets only what [Detector.Admit] lets through.
const (
	Normal Standing = iota
	Suspect
	// Ejected gets a request now and then.
	Ejected
	// OnTrial has had a success, and gets samples.
	OnTrial
	// Probation gets the share that it would have without zones.
	Probation
)

// Quick is a latency that makes no request late any sooner than it is anyway.
const Quick = minAbandoned / lateFactor

const (
	sampleGap = 5 * time.Millisecond
	// A request is late after lateFactor times the service's typical latency, but
	// never before minLate. One that its client gives up may be late after minAbandoned.
	lateFactor   = 5
	minLate      = time.Second
	minAbandoned = 100 * time.Millisecond
	// A client that is tied to a suspect is diverted only after so many failures in a row.
	stickyStreak = 8
)

// Detector holds what the endpoints of one service have in common. The zero
// value is ready, and safe for concurrent use.
type Detector struct {
	// unsettled counts the records that are not Normal.
	unsettled atomic.Int32
	// slow is lateFactor times the typical latency.
	slow atomic.Int64
	// tickets is how many requests may go to endpoints that are Ejected.
	tickets atomic.Int32
	// spill is the part of their share that ejected endpoints get because the
	// others cannot do without them, as the bits of a float32.
	spill atomic.Uint32
	// home stands for all Normal endpoints in the router's zone. It is never ejected.
	home Record

	mu sync.Mutex
	// peers counts the requests that were diverted from suspects.
	peers tally
	// usual is the Normal endpoints' recent rate of failures, and typical the
	// logarithm of their latency.
	usual, typical float64
	excuse         excuse
	ejections
}

// Record is one endpoint's evidence. The zero value is Normal.
type Record struct {
	standing atomic.Uint32
	// hopeless says that a suspect only fails, while its peers do not.
	broken, hopeless atomic.Bool
	// blamed is the client that most of its recent failures went to.
	blamed atomic.Uint32
	// credit is how many more requests a suspect's failures may turn away, and
	// streak counts its latest failures in a row.
	credit, streak atomic.Int32
	// nextSample is an Instant.
	nextSample atomic.Int64
	*evidence  // guarded by Detector.mu; nil until the first failure
}

type evidence struct {
	// score is in bits: against it until it is ejected, and then for it.
	score float64
	// own counts the requests begun after since that might have been diverted, and
	// seen all samples. Detector.peers was peersThen at the time.
	seen      int
	since     netio.Instant
	own       tally
	peersThen tally
	// delay is how long its latest failure took to show.
	delay time.Duration
	// lead is how far the blamed client's failures outnumber those of others, who
	// have been served lately if vouchedUntil is in the future.
	lead         int
	vouchedUntil netio.Instant
	ejection
}

// Standing returns the current one.
func (r *Record) Standing() Standing { return Standing(r.standing.Load()) }

// Broken reports whether the endpoint fails nearly everything, so that even the
// clients that are tied to it should leave.
func (r *Record) Broken() bool { return r.broken.Load() }

// Settled reports whether every endpoint is Normal, and no request needs steering.
func (d *Detector) Settled() bool { return d.unsettled.Load() == 0 }

func (d *Detector) set(r *Record, to Standing) {
	switch from := Standing(r.standing.Swap(uint32(to))); {
	case from == Normal && to != Normal:
		d.unsettled.Add(1)
	case from != Normal && to == Normal:
		d.unsettled.Add(-1)
	}
}

// Sample is a request whose outcome will count.
type Sample struct {
	Began netio.Instant
	// Client tells clients apart, and is not zero.
	Client uint32
	// Sticky says that the client chose the endpoint, by its cookie or address.
	Sticky bool
	// Home says that the endpoint is in the router's zone.
	Home bool
	// Diverted says that the request was meant for a suspect.
	Diverted bool

	// divertible says that it could have been.
	divertible bool
}

// Due reports whether the endpoint would give a sample now.
func (r *Record) Due(now netio.Instant) bool { return int64(now) >= r.nextSample.Load() }

// Take reports whether s is to be observed. That is decided before the outcome is
// known, and so says nothing about it.
func (r *Record) Take(s *Sample) bool {
	standing, next := r.Standing(), r.nextSample.Load()
	if s.Diverted {
		return true
	}
	if int64(s.Began) < next || s.Sticky && s.Client == r.blamed.Load() && standing < Ejected {
		return false
	}
	gap := sampleGap
	if standing == OnTrial {
		gap = minLate // or until its outcome is known, since it may hang
	}
	s.divertible = !s.Sticky || r.streak.Load() >= stickyStreak
	return r.nextSample.CompareAndSwap(next, int64(s.Began.Add(gap)))
}

// Late reports whether a request without an answer counts as failed.
func (d *Detector) Late(waited time.Duration, abandoned bool) bool {
	least := minLate
	if abandoned {
		least = minAbandoned
	}
	return waited >= max(least, time.Duration(d.slow.Load()))
}

// Timed learns how long the service takes, from a sample that succeeded in the end.
func (d *Detector) Timed(r *Record, latency time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// While some do the work of others, a growing queue would pass for the normal pace.
	if r.Standing() != Normal || d.count > 0 {
		return
	}
	d.typical += (math.Log2(max(float64(latency)/float64(minLate/lateFactor), 1./1024)) - d.typical) / 8
	d.slow.Store(int64(math.Exp2(d.typical) * float64(minLate)))
}

// Observe takes the outcome of a sample, and reports whether the endpoint has been
// ejected or has returned because of it.
func (d *Detector) Observe(r *Record, s Sample, now netio.Instant, failed bool) (changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	standing := r.Standing()
	if standing == retired {
		return false
	}
	if s.Diverted {
		d.peers.add(failed)
	}
	if standing == Normal {
		d.noteUsual(now, failed)
	}
	if standing < Ejected {
		d.issueTicket(now)
	}
	if r.evidence == nil && failed {
		r.evidence = new(evidence)
	}
	if r.evidence != nil && !r.counts(s, now, failed) {
		return false
	}
	if standing == Normal && s.Home && !s.Sticky {
		if d.home.evidence == nil {
			d.home.evidence = new(evidence)
		}
		d.weigh(&d.home, s, now, failed)
	}
	switch {
	case r.evidence == nil:
		return false
	case standing >= Ejected:
		return d.try(r, s, now, failed)
	}
	return d.weigh(r, s, now, failed)
}

// counts keeps one client from speaking for all. The client that has most of an
// endpoint's failures is not heard while others are served there, nor ever if it
// chose the endpoint itself.
func (r *Record) counts(s Sample, now netio.Instant, failed bool) bool {
	const maxLead, vouchFor = 8, 10 * time.Second
	if s.Client == r.blamed.Load() {
		if failed {
			r.lead = min(r.lead+1, maxLead)
		}
		return !s.Sticky && now >= r.vouchedUntil || !failed && r.Standing() >= Ejected
	}
	if !failed {
		r.vouchedUntil = now.Add(vouchFor)
		return true
	}
	if r.vouchedUntil = 0; r.lead > 0 {
		r.lead--
	} else {
		r.blamed.Store(s.Client)
	}
	return true
}

// Divert reports whether a request that was meant for r should go to a peer instead.
func (d *Detector) Divert(r *Record, home, sticky bool) bool {
	switch {
	case sticky:
		return r.Standing() == Suspect && r.streak.Load() >= stickyStreak && r.divert()
	case r.Standing() == Suspect:
		return r.divert()
	}
	return home && d.home.Standing() == Suspect && d.home.divert()
}

// divert leaves a suspect about what it would get without zones, and less while it
// only fails. Chance decides, so that a client cannot aim its bad requests.
func (r *Record) divert() bool {
	keepOneIn := 3
	if r.hopeless.Load() {
		keepOneIn = 8
	}
	if r.credit.Load() <= 0 || rand.N(keepOneIn) == 0 {
		return false
	}
	r.credit.Add(-1)
	return true
}

// retired is the standing of an endpoint that has left the service.
const retired = Probation + 1

// Retire forgets an endpoint that has left the service.
func (d *Detector) Retire(r *Record) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.Standing() >= Ejected {
		d.readmit(r, 0)
	}
	d.set(r, Normal)
	r.standing.Store(uint32(retired))
}

// Cause says why an endpoint was ejected. It is nil for any other.
func (d *Detector) Cause(r *Record) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !r.Out() {
		return nil
	}
	own, peers := r.verdict[0], r.verdict[1]
	return fmt.Errorf("%d of %d requests failed or were far too slow, against %d of %d on other endpoints of the service",
		own.failed, own.all, peers.failed, peers.all)
}

// Out reports whether the endpoint has been ejected, and has not returned.
func (r *Record) Out() bool {
	standing := r.Standing()
	return standing >= Ejected && standing != retired
}
