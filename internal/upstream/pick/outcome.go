package pick

import (
	"math/rand/v2"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/upstream/outlier"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/lb"
)

// learn returns what the service has learnt of its endpoints. That begins with the
// first request that fails or is not quick, since no other tells them apart.
func (s *service) learn() *outlier.Detector { return percpu.Lazily(&s.outcomes) }

// unremarkable reports whether a success teaches nothing.
func (s *service) unremarkable(latency time.Duration) bool {
	return latency < outlier.Quick && s.outcomes.Load() == nil
}

// changed has all the service's groups follow what it has learnt.
func (g *group) changed() {
	g.service.stale.Store(true)
	g.balancer.tracker.RefreshSoon(g)
}

// peers are the members of a group that would be in use if none were an outlier.
type peers struct {
	members   []*Member
	maxWeight uint16
	// out is the outliers' part of their weight.
	out float32
}

func (p *peers) random() *Member {
	for {
		if m := p.members[rand.N(len(p.members))]; p.maxWeight == 1 || rand.N(p.maxWeight) < m.weight() {
			return m
		}
	}
}

func (m *Member) home() bool { return m.isIn(m.group.balancer) }

func (m *Member) isIn(b *Balancer) bool { return m.zone != "" && m.zone == b.locality.Load().Zone }

// unsettled returns the detector of m's service, if any of its endpoints is in doubt.
func (m *Member) unsettled() *outlier.Detector {
	if o := m.service.outcomes.Load(); o != nil && !o.Settled() {
		return o
	}
	return nil
}

// trial returns an outlier that is to get this request in place of picked, or nil.
func (c *Choice) trial(d *outlier.Detector, picked *Member) *Member {
	p := picked.group.peers.Load()
	if p == nil || p.out == 0 {
		return nil
	}
	m := p.random()
	if !m.server.record.Out() || m.healthRank(false) > c.Snapshot.Rank {
		return nil
	}
	if !d.Admit(&m.server.record, c.Now, p.out, rand.Float32(), c.Route.Load(m) > c.Route.Load(picked)) {
		return nil
	}
	return m
}

// admitted reports whether a client that the hash of its address ties to an outlier goes there.
func (c *Choice) admitted(d *outlier.Detector, m *Member) bool {
	p := m.group.peers.Load()
	return p != nil && m.healthRank(true) <= c.Snapshot.Rank && d.Admit(&m.server.record, c.Now, p.out, float32(uint16(c.hash()))/(1<<16), false)
}

// divert returns m, or while m is a suspect often a peer to compare it with: if
// possible in another zone, since its own may be what fails.
func (c *Choice) divert(d *outlier.Detector, m *Member) *Member {
	const draws, wellInOtherZones, inOtherZones = 12, 6, 9
	p := m.group.peers.Load()
	if p == nil || !d.Divert(&m.server.record, m.home(), c.Bound) {
		return m
	}
	for i := range draws {
		peer := p.random()
		// A suspect that gets no other traffic can be cleared only in this way.
		if peer != m && peer.Rank(false) <= c.Snapshot.Rank && (i >= inOtherZones || peer.Spec.Zone != m.Spec.Zone || m.Spec.Zone == "") &&
			(i >= wellInOtherZones || peer.server.record.Standing() == outlier.Normal) {
			c.Bound, c.Steered = false, true
			return peer
		}
	}
	return m
}

// Sample carries one attempt's outcome to the judging of its endpoint. Most
// attempts are not sampled, and its methods then do nothing.
type Sample struct {
	member *Member
	outlier.Sample
	// open is cleared by whoever reports the outcome, and answered set by the response's head.
	open, answered atomic.Bool
	// calm says that the service had learnt nothing as the attempt began. A quick success
	// then needs nothing of it but shifter, which is nil if its zones are not compared.
	calm, quick bool
	shifter     *lb.Shifter
}

// Begin starts an attempt on m, which c has chosen. No other call may be in progress.
func (s *Sample) Begin(c *Choice, m *Member, now netio.Instant) {
	s.Drop()
	s.quick = false
	s.Sample = outlier.Sample{Began: now, Sticky: c.Bound, Home: m.isIn(c.Route.balancer)}
	if s.calm, s.shifter = m.service.outcomes.Load() == nil, nil; m.shifts.Load() {
		s.shifter = percpu.Lazily(&m.service.shifter)
	}
	s.Diverted = c.Steered && len(c.Tried) == 0 && !m.server.record.Out()
	if m.single || !s.Diverted && !m.server.record.Due(now) {
		return
	}
	if s.Client = clientKey(c.Client); m.server.record.Take(&s.Sample) {
		s.member = m
		s.answered.Store(false)
		s.open.Store(true)
	}
}

// clientKey takes an IPv6 network of 64 bits for one client, who has all its addresses.
func clientKey(client netip.Addr) uint32 {
	if client = client.Unmap(); client.Is6() {
		network, _ := client.Prefix(64) // which fits
		client = network.Addr()
	}
	return uint32(lb.Hash(client)) | 1
}

// Drop ends an attempt whose outcome says nothing of the endpoint.
func (s *Sample) Drop() { s.member, s.calm = nil, false }

// Answered notes the head of a response that is no failure so far.
func (s *Sample) Answered(now netio.Instant) {
	if s.member == nil {
		return
	}
	if s.answered.Store(true); s.calm && now.Sub(s.Began) < outlier.Quick {
		s.quick = true
		return
	}
	if service, latency := s.member.service, now.Sub(s.Began); !service.unremarkable(latency) {
		service.learn().Timed(&s.member.server.record, latency)
	}
}

// Waiting counts an attempt that is late as a failure, and a long response as a
// success. It may be called from several goroutines.
func (s *Sample) Waiting(now netio.Instant) {
	if s.member != nil && s.open.Load() && s.member.service.learn().Late(now.Sub(s.Began), false) {
		s.observe(now, !s.answered.Load())
	}
}

// Fail counts the attempt as failed.
func (s *Sample) Fail(now netio.Instant) {
	if s.member != nil {
		s.observe(now, true)
	}
}

// End counts an attempt that has not failed. If its client has left it unanswered,
// it counts only if it was late by then.
func (s *Sample) End(now netio.Instant) {
	if s.member == nil || s.quick && now.Sub(s.Began) < outlier.Quick {
		return
	}
	if answered := s.answered.Load(); answered || s.member.service.learn().Late(now.Sub(s.Began), true) {
		s.observe(now, !answered)
	}
}

func (s *Sample) observe(now netio.Instant, failed bool) {
	m := s.member
	if !s.open.Swap(false) || !failed && m.service.outcomes.Load() == nil {
		return
	}
	if m.service.learn().Observe(&m.server.record, s.Sample, now, failed) {
		m.announce(now, nil)
	}
}

// announce follows an ejection, or a return with its cause.
func (m *Member) announce(now netio.Instant, returned error) {
	from, to, cause := healthcheck.Ejected, healthcheck.Up, m.service.learn().Cause(&m.server.record)
	if cause != nil {
		from, to = to, from
	} else {
		cause = returned
	}
	m.group.changed()
	m.Endpoint.Announce(from, to, now, cause)
}

// Timed is [Member.Timed] for the member of the attempt, sampled or not.
func (s *Sample) Timed(m *Member, now netio.Instant, latency time.Duration, of uint8) {
	if !s.calm || latency >= outlier.Quick {
		m.Timed(now, latency, of)
	} else if s.shifter != nil && s.shifter.ObserveSample(time.Duration(now), s.Home, latency, of) {
		m.group.changed()
	}
}

// Timed tells the comparison of zones how long a good response took, as one of so many.
// Late ones are the detector's business. Here, long polls would make a zone look slower
// the less it is sent, since they end long after.
func (m *Member) Timed(now netio.Instant, latency time.Duration, of uint8) {
	g := m.group
	if !m.shifts.Load() || m.server.record.Standing() != outlier.Normal {
		return
	}
	if !g.service.unremarkable(latency) && g.service.learn().Late(latency, false) {
		return
	}
	if percpu.Lazily(&g.service.shifter).ObserveSample(time.Duration(now), m.home(), latency, of) {
		g.changed()
	}
}
