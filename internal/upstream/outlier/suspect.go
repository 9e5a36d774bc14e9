package outlier

import (
	"math"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const (
	// suspectBits is two failures close together, in a service that has none otherwise.
	suspectBits, maxBits = 6, 16
	// ejectBits is how sure a comparison must be. Endpoints that are alike pass
	// it less than once in ten thousand comparisons.
	ejectBits = 14
	// maxDelay limits how long a comparison waits for failures that are slow to show.
	maxDelay = 5 * time.Second
	// minExcess is the least difference in the rate of failures that ejects.
	minExcess = 0.08
	// A suspicion lets so many requests go elsewhere, and so does each failure while
	// they fare better there. That keeps a false alarm from moving much.
	creditPerFailure, maxCredit = 24, 256
	// A comparison needs minSamples, and is given up after maxSamples, or after
	// withoutPeers if few could be diverted.
	minSamples, withoutPeers, maxSamples = 10, 24, 200
)

type tally struct{ failed, all int }

func (t *tally) add(failed bool) {
	if t.all++; failed {
		t.failed++
	}
}

func (t tally) rate() float64       { return float64(t.failed) / float64(max(t.all, 1)) }
func (t tally) plus(u tally) tally  { return tally{t.failed + u.failed, t.all + u.all} }
func (t tally) minus(u tally) tally { return tally{t.failed - u.failed, t.all - u.all} }

// fit is the logarithm of the tally's likelihood at its own rate.
func (t tally) fit() float64 {
	if t.failed == 0 || t.failed == t.all {
		return 0
	}
	return float64(t.failed)*math.Log2(t.rate()) + float64(t.all-t.failed)*math.Log2(1-t.rate())
}

// worseThan is a G-test of whether two rates explain the tallies better than one.
func (t tally) worseThan(peers tally) bool {
	return t.failed >= 3 && t.rate() >= peers.rate()+minExcess && t.fit()+peers.fit()-t.plus(peers).fit() >= ejectBits
}

func (t tally) like(peers tally) bool { return peers.rate() >= 0.7*t.rate() }

// bits is how much an outcome favours the rate of failures high over low.
func bits(failed bool, low, high float64) float64 {
	if failed {
		return math.Log2(high / low)
	}
	return math.Log2((1 - high) / (1 - low))
}

// An excuse is the most that is put down to what a comparison has found on all
// endpoints alike. It runs out, because the others may recover while none is sent to them.
type excuse struct {
	rate    float64
	since   netio.Instant
	samples int
}

func (d *Detector) noteUsual(now netio.Instant, failed bool) {
	var outcome float64
	if failed {
		outcome = 1
	}
	d.usual += (outcome - d.usual) / 128
	if e := &d.excuse; e.samples > 0 {
		e.samples--
	} else if now.Sub(e.since) >= 30*time.Second {
		e.rate = 0
	}
	d.watchLoad(now, failed)
}

// expected is the rate of failures that makes nobody a suspect.
func (d *Detector) expected() float64 { return min(d.excuse.rate, d.usual) }

// weigh takes a sample of a Normal or Suspect record, and reports whether it ejected it.
func (d *Detector) weigh(r *Record, s Sample, now netio.Instant, failed bool) (ejected bool) {
	suspect := r.Standing() == Suspect
	if suspect && !failed && s.Began < r.since {
		return false
	}
	// This is a cumulative sum test for a rise from low to high.
	low := min(0.02+1.25*d.expected(), 0.98)
	high := min(0.16+2*low, (1+low)/2)
	r.score = min(max(r.score+bits(failed, low, high), 0), maxBits)
	if r.noteStreak(failed); failed {
		r.delay = now.Sub(s.Began)
	}
	if suspect {
		peers := d.peers.minus(r.peersThen)
		helps := peers.all > 0 && peers.rate() <= 0.5
		r.hopeless.Store(helps && r.streak.Load() >= 3)
		if failed && helps && (s.Began >= r.since && r.seen < maxSamples/4 || r.streak.Load() >= stickyStreak) {
			r.credit.Store(min(max(r.credit.Load(), 0)+creditPerFailure, maxCredit))
		}
	}
	switch {
	case suspect && s.Began >= r.since:
		if r.seen++; s.divertible {
			r.own.add(failed)
		}
		return d.compare(r, now)
	// Where failures are common, so are a few in a row.
	case !suspect && r.score >= suspectBits+min(50*d.expected(), 4):
		d.suspect(r, now)
		r.credit.Store(creditPerFailure)
		r.hopeless.Store(false)
	}
	return false
}

func (r *Record) noteStreak(failed bool) {
	if failed {
		r.streak.Store(min(r.streak.Load()+1, math.MaxInt16))
	} else {
		r.streak.Store(0)
	}
}

func (d *Detector) suspect(r *Record, now netio.Instant) {
	d.set(r, Suspect)
	r.since, r.own, r.seen, r.peersThen = now, tally{}, 0, d.peers
}

// compare ends a suspicion once the samples allow it.
func (d *Detector) compare(r *Record, now netio.Instant) (ejected bool) {
	own, peers := r.own, d.peers.minus(r.peersThen)
	switch worse := own.worseThan(peers); {
	case worse && r == &d.home:
		d.suspect(r, now) // its endpoints are ejected one by one
		return false
	// While the ejected are needed for their capacity, so is this one, unless its peers are well.
	case worse && (d.spill.Load() == 0 || peers.rate() <= d.tolerated):
		d.eject(r, peers, now)
		return true
	// Where failures take longer to show than successes, the first samples are too good.
	case now.Sub(r.since) < 2*min(r.delay, maxDelay):
		return false
	case own.failed == 0 && own.all >= minSamples || r.score == 0:
	case d.excuse.since > r.since && own.all > 0 && own.rate() <= d.excuse.rate && own.like(peers):
	case own.all >= 4 && peers.all >= minSamples && own.failed > 0 && own.like(peers),
		own.all >= withoutPeers && peers.all < own.all/4, r.seen >= maxSamples:
		rate := own.plus(peers).rate()
		d.excuse = excuse{max(2*rate, d.expected()), now, int(250 / max(rate, 0.05))}
		d.usual = max(d.usual, rate)
	default:
		return false
	}
	r.score = 0
	d.set(r, Normal)
	return false
}
