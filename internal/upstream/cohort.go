package upstream

import (
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// A cohort is the endpoints of one service in one zone, which tend to fail together.
type cohort struct {
	// probedUntil is when the latest round of probes ends.
	probedUntil netio.Instant
	// lostUntil is in the future while one of them has just provably vanished.
	lostUntil netio.Instant
}

type cohortKey struct{ namespace, service, zone string }

const (
	cohortProbeGap = 5 * time.Millisecond
	minCohortRound = time.Second
	cohortMemory   = 2 * time.Second
)

func (c cohort) expired(now netio.Instant) bool { return now > max(c.probedUntil, c.lostUntil) }

// withCohort lets f read and change m's cohort. Endpoints without a zone have none.
func (k *keeper) withCohort(m *member, f func(*cohort)) {
	if m == nil || m.spec.Zone == "" {
		return
	}
	key := cohortKey{m.endpoint.namespace, m.service.Name, m.spec.Zone}
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.cohorts[key]
	f(&c)
	k.cohorts[key] = c
}

// probeCohort probes the neighbours of a suspect, unless a round is under way.
func (k *keeper) probeCohort(suspect *endpoint) {
	m, now, due := suspect.anyMember(), netio.Now(), false
	k.withCohort(m, func(c *cohort) { due = now >= c.probedUntil })
	if !due {
		return
	}
	var delay time.Duration
	members := m.seat.backend.view.Load().members
	for i := range members {
		if other := &members[i]; other.endpoint != suspect && other.spec.Zone == m.spec.Zone && other.service.Name == m.service.Name {
			other.endpoint.probeWithin(delay)
			delay += cohortProbeGap
		}
	}
	k.withCohort(m, func(c *cohort) { c.probedUntil = now.Add(max(delay, minCohortRound)) })
}
