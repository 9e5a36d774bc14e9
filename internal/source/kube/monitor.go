package kube

import (
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

// monitor turns the state of a source's mirrors into its start, and into one
// log line for each fault, however often the fault recurs.
type monitor struct {
	*Source
	synced bool
	// staleSince is zero unless the view has been reported as stale.
	staleSince time.Time
	// logged holds the causes that have been logged, until they are past.
	logged map[string]struct{}
	// missing says since when the cluster has lacked kinds that the router remembers.
	missing map[object.Kind]time.Time
}

func (m *monitor) look() error {
	loaded, troubled := true, false
	for _, mirror := range m.mirrors {
		state := mirror.state()
		if !m.synced {
			if err := m.starting(mirror, state); err != nil {
				return err
			}
		}
		loaded, troubled = !m.doubts(mirror, state) && loaded && state.synced, troubled || state.err != nil
		m.logOnce("cannot watch the cluster; trying again", state)
	}
	// The router can serve without these, so a failure is an answer too.
	for _, mirror := range m.extras {
		state := mirror.state()
		loaded, troubled = loaded && (state.synced || state.err != nil), troubled || state.err != nil
		// A router that is confined to one namespace cannot watch its own Namespace.
		if apierrors.IsForbidden(state.err) && mirror.query.resource != namespaces {
			m.logOnce("cannot learn where this router stands; trying again", state)
		}
	}
	if !troubled {
		m.logged = nil
	}

	if loaded && !m.Fetching() {
		err := nothingToServe(m.cfg.queries(), func(i int) error { return m.mirrors[i].state().absent })
		if err != nil {
			if m.cfg.Fallback == nil || !m.cfg.Fallback() {
				return err
			}
			return nil
		}
		m.startFetching()
	}
	if m.synced {
		m.reportStaleness()
	} else if loaded && m.secretsAnswered() {
		m.synced = true
		m.sink.Synced()
	}
	return nil
}

// starting reports on a mirror before the source has synced, and returns an
// error that waiting cannot mend.
func (m *monitor) starting(mirror *mirror, state contact) error {
	if state.synced && m.cfg.Listed != nil {
		m.cfg.Listed(mirror.query.kind)
	}
	if state.err == nil || m.cfg.Fallback != nil && m.cfg.Fallback() || !isFatal(state.err) {
		return nil
	}
	return state.err
}

// doubts reports whether a kind's absence is too new to be believed. An API server
// that is starting lacks kinds for a moment, which must not withdraw saved objects.
func (m *monitor) doubts(mirror *mirror, state contact) bool {
	kind := mirror.query.kind
	if m.synced || state.absent == nil || m.cfg.Remembers == nil || !m.cfg.Remembers(kind) {
		delete(m.missing, kind)
		return false
	}
	if m.missing == nil {
		m.missing = map[object.Kind]time.Time{}
	}
	if m.missing[kind].IsZero() {
		m.missing[kind] = time.Now()
	}
	return m.cfg.Fallback() && time.Since(m.missing[kind]) < m.cfg.SecretPatience
}

// logOnce passes over a blip, such as the moment for which a restarting API
// server forbids everything.
func (m *monitor) logOnce(message string, state contact) {
	if !state.repeated || time.Since(state.lost) < staleAfter {
		return
	}
	cause := state.err.Error()
	if _, done := m.logged[cause]; done {
		return
	}
	if m.logged == nil {
		m.logged = map[string]struct{}{}
	}
	m.logged[cause] = struct{}{}
	m.cfg.Log.Error(message, zap.String("cause", cause))
}

func (m *monitor) reportStaleness() {
	switch stale := m.Stale(); {
	case stale > 0 && m.staleSince.IsZero():
		m.staleSince = time.Now().Add(-stale)
		m.cfg.Log.Warn("the view of the cluster is stale; serving the routes and endpoints last seen")
	case stale == 0 && !m.staleSince.IsZero():
		m.cfg.Log.Info("the view of the cluster is current again", zap.Duration("after", time.Since(m.staleSince).Round(time.Second)))
		m.staleSince = time.Time{}
	}
}
