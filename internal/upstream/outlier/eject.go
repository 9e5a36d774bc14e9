package outlier

import (
	"math"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const (
	// While trials fail, there is one for minTicketSamples and at most one in ticketGap;
	// or in a busy service, one for maxTicketSamples.
	minTicketSamples, maxTicketSamples, ticketGap = 20, 200, 3 * time.Second
	// busyGap is the least time between trials of an endpoint whose requests may still hang.
	busyGap    = 8 * time.Second
	maxTickets = 64

	// An endpoint returns when it has returnBits in its favour, and has had some
	// for minProbation. A relapse asks for more of both each time.
	returnBits, bitsPerRelapse = 8, 4
	minProbation               = 3 * time.Second
	relapseWithin, maxRelapses = 5 * time.Minute, 6

	// MaxSilence is how long an ejection lasts while no ejected endpoint gets a sample.
	MaxSilence = 5 * time.Minute
)

// ejection is the part of an endpoint's evidence that decides on its return.
type ejection struct {
	// verdict is its own tally and its peers', and rate how often it is thought to fail.
	verdict [2]tally
	rate    float64
	// risenAt is when its score last left zero.
	risenAt, returnedAt netio.Instant
	relapses            int
}

// ejections is the detector's part.
type ejections struct {
	count int
	// triedAt is when one was last ejected or gave a sample.
	triedAt netio.Instant
	// ticketAt is when the latest was issued, and sinceTicket counts the samples since.
	ticketAt    netio.Instant
	sinceTicket int
	// tolerated is the others' rate of failures before they took over, and window
	// their samples since windowAt.
	tolerated float64
	window    tally
	windowAt  netio.Instant
}

func (d *Detector) eject(r *Record, peers tally, now netio.Instant) {
	if d.count++; d.count == 1 {
		d.ejections = ejections{count: 1, ticketAt: now, windowAt: now, tolerated: max(peers.rate(), d.expected())}
		d.tickets.Store(0)
	}
	if r.returnedAt != 0 && now.Sub(r.returnedAt) < relapseWithin {
		r.relapses = min(r.relapses+1, maxRelapses)
	} else {
		r.relapses = 0
	}
	r.verdict, r.score, r.since, d.triedAt = [2]tally{r.own, peers}, 0, now, now
	r.noteFailure()
	d.set(r, Ejected)
}

// noteFailure revises what is thought of an ejected endpoint.
func (r *Record) noteFailure() {
	r.rate = min(float64(r.own.failed)/float64(r.own.all+2), 0.9)
	if r.own.failed >= 8 && r.own.rate() >= 0.9 {
		r.broken.Store(true)
	}
}

// try takes a sample of an ejected endpoint, and reports whether it has returned.
func (d *Detector) try(r *Record, s Sample, now netio.Instant, failed bool) (returned bool) {
	const memory = 64
	r.nextSample.Store(int64(s.Began.Add(sampleGap)))
	if r.own.add(failed); r.own.all == memory {
		r.own = tally{(r.own.failed + 1) / 2, memory / 2}
	}
	if d.triedAt = now; failed {
		r.noteFailure()
	} else if s.Began < r.since {
		return false
	}
	if r.score == 0 && !failed {
		// Whatever healed this one may have healed others. One that fails only now and
		// then must not keep itself in tickets, though.
		if r.risenAt < d.ticketAt {
			d.tickets.Store(min(max(d.tickets.Load(), 0)+min(int32(d.count-1), 2), maxTickets))
		}
		r.risenAt = now
	}
	sick, needed := max(r.rate, minExcess), float64(returnBits+bitsPerRelapse*r.relapses)
	r.score = min(max(r.score-bits(failed, min(d.usual+0.01, 0.6*sick), sick), 0), needed+4)
	switch {
	case r.score == 0:
		d.set(r, Ejected)
	case r.score < needed:
		d.set(r, OnTrial)
	case now.Sub(r.risenAt) < minProbation<<r.relapses:
		r.broken.Store(false)
		d.set(r, Probation)
	default:
		d.readmit(r, now)
		return true
	}
	return false
}

func (d *Detector) readmit(r *Record, now netio.Instant) {
	if d.count--; d.count == 0 {
		d.spill.Store(0)
	}
	r.score, r.returnedAt = 0, now
	r.broken.Store(false)
	r.streak.Store(0)
	d.set(r, Normal)
}

// Expire brings back an ejected endpoint once nothing has been learnt for [MaxSilence],
// and reports whether it did.
func (d *Detector) Expire(r *Record, now netio.Instant) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	expired := r.Out() && now.Sub(d.triedAt) >= MaxSilence
	if expired {
		d.readmit(r, now)
	}
	return expired
}

// Returned says when the endpoint last returned, or zero.
func (d *Detector) Returned(r *Record) netio.Instant {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.evidence == nil {
		return 0
	}
	return r.returnedAt
}

func (d *Detector) issueTicket(now netio.Instant) {
	if d.count == 0 {
		return
	}
	if d.sinceTicket++; d.sinceTicket >= maxTicketSamples || d.sinceTicket >= minTicketSamples && now.Sub(d.ticketAt) >= ticketGap {
		d.ticketAt, d.sinceTicket = now, 0
		d.tickets.Store(max(d.tickets.Load(), 1))
	}
}

// watchLoad gives traffic back to the ejected endpoints while the others fail
// more than they did before, which is how a lack of capacity shows.
func (d *Detector) watchLoad(now netio.Instant, failed bool) {
	const samples, period, margin, up, downPerSecond = 32, time.Second, 0.03, 0.15, 0.01
	if d.count == 0 {
		return
	}
	if d.window.add(failed); d.window.all < samples || now.Sub(d.windowAt) < period {
		return
	}
	spill := math.Float32frombits(d.spill.Load())
	chance := 2.5 * math.Sqrt(max(d.tolerated*(1-d.tolerated), margin)/float64(d.window.all))
	if d.window.rate() > d.tolerated+chance+margin {
		spill = min(spill+up, 1)
	} else {
		spill = max(spill-downPerSecond*float32(now.Sub(d.windowAt).Seconds()), 0)
	}
	d.spill.Store(math.Float32bits(spill))
	d.window, d.windowAt = tally{}, now
}

// Admit reports whether an ejected endpoint gets a request that would be its own
// if all endpoints shared alike. Out is the part of the service that is ejected,
// and draw is uniform in [0, 1). Busy says that it has more in flight than the
// endpoint that would get the request otherwise, and so is no help with the load.
func (d *Detector) Admit(r *Record, now netio.Instant, out, draw float32, busy bool) bool {
	// Beyond half, the ejected keep so much that the others carry twice their share.
	if !busy && (draw < math.Float32frombits(d.spill.Load()) || draw*out < 2*out-1) {
		return true
	}
	switch r.Standing() {
	case Ejected:
		if busy { // it may still hang
			now = now.Add(-busyGap)
		}
		return r.Due(now) && d.tickets.Load() > 0 && d.tickets.Add(-1) >= 0
	case OnTrial:
		return r.Due(now)
	}
	return true
}
