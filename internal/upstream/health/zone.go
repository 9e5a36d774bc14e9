package health

import (
	"maps"
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// zoneState covers the endpoints of one service in one zone, which tend to fail together.
type zoneState struct {
	// probedUntil is when the latest round of probes ends.
	probedUntil netio.Instant
	// lostUntil is in the future while one of them has just provably vanished.
	lostUntil netio.Instant
}

type zoneKey struct{ namespace, service, zone string }

const (
	zoneProbeGap = 5 * time.Millisecond
	minZoneRound = time.Second
	zoneMemory   = 2 * time.Second
)

func (w *worker) expireZones(now netio.Instant) {
	w.workMu.Lock()
	defer w.workMu.Unlock()
	maps.DeleteFunc(w.zones, func(_ zoneKey, z zoneState) bool { return now > max(z.probedUntil, z.lostUntil) })
}

// withZone lets f read and change the state of the endpoint's zone, if it has one.
func (e *Endpoint) withZone(f func(*Ref, *zoneState)) {
	ref, _ := e.Describe()
	if ref == nil || ref.Spec.Zone == "" {
		return
	}
	t, key := e.tracker, zoneKey{e.Namespace, ref.group.Service(), ref.Spec.Zone}
	t.workMu.Lock()
	defer t.workMu.Unlock()
	z := t.zones[key]
	f(ref, &z)
	t.zones[key] = z
}

// probeZone probes the neighbours of a suspect, unless a round is under way.
func (e *Endpoint) probeZone() {
	var due *Ref
	now, delay := netio.Now(), time.Duration(0)
	e.withZone(func(ref *Ref, z *zoneState) {
		if now >= z.probedUntil {
			due = ref
		}
	})
	if due == nil {
		return
	}
	for other := range due.group.Refs() {
		if other.Endpoint != e && other.Spec.Zone == due.Spec.Zone {
			other.Endpoint.probeWithin(delay)
			delay += zoneProbeGap
		}
	}
	e.withZone(func(_ *Ref, z *zoneState) { z.probedUntil = now.Add(max(delay, minZoneRound)) })
}
