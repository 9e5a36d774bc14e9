package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// secretWatch follows one Secret for as long as a route names it. The router
// has no right to see the others. Its fields are guarded by Source.mu.
type secretWatch struct {
	id      table.ID
	holders int
	stop    context.CancelFunc
	// answered means that the compiler has been told something of the Secret,
	// and failed that the last thing was an error.
	answered, failed bool
	// waiting holds, by name, the routes that wait for the first answer.
	waiting map[string]*storedRoute
	// failingSince is when the present run of failed lists began.
	failingSince time.Time
}

// holdSecret returns the watch of a Secret, or nil if none can have that name.
func (s *Source) holdSecret(id table.ID) *secretWatch {
	if id.Name == "" || len(validation.IsDNS1123Subdomain(id.Name)) > 0 {
		return nil
	}
	w := s.secrets[id]
	if w == nil {
		ctx, stop := context.WithCancel(s.ctx)
		w = &secretWatch{id: id, stop: stop, waiting: map[string]*storedRoute{}}
		m := &mirror{client: s.client, query: named(secrets, id.Namespace, id.Name), maxPause: s.cfg.SecretPatience / 2}
		m.deliver = func(changes []change) { s.receiveSecret(w, changes) }
		m.listFailed = func(err error) {
			if s.failSecret(w, err) {
				// The compiler has dropped the Secret, so the next list is all news.
				clear(m.versions)
			}
		}
		s.secrets[id] = w
		s.unanswered++
		s.workers.Go(func() { m.run(ctx) })
	}
	w.holders++
	return w
}

func (s *Source) releaseSecret(w *secretWatch) {
	if w == nil {
		return
	}
	if w.holders--; w.holders > 0 {
		return
	}
	w.stop()
	delete(s.secrets, w.id)
	if w.answered {
		s.batch = append(s.batch, change{id: w.id}.event(object.Secret))
	} else {
		s.unanswered--
	}
}

func (s *Source) secretsAnswered() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unanswered == 0
}

func (s *Source) receiveSecret(w *secretWatch, changes []change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.failingSince = time.Time{}
	switch {
	case len(changes) > 0:
		s.answer(w, changes[0].event(object.Secret))
	case !w.answered || w.failed:
		s.answer(w, change{id: w.id}.event(object.Secret))
	}
}

// failSecret takes a failed list, and reports whether it told the compiler.
func (s *Source) failSecret(w *secretWatch, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, forbidden := time.Now(), apierrors.IsForbidden(err)
	if w.answered && !forbidden {
		// An outage changes nothing, and is no part of a run of refusals.
		w.failingSince = time.Time{}
		return false
	}
	if w.failingSince.IsZero() {
		w.failingSince = now
	}
	if (w.answered || !forbidden) && now.Sub(w.failingSince) < s.cfg.SecretPatience {
		return false
	}
	s.answer(w, unreadable(w.id, err))
	return true
}

func unreadable(id table.ID, err error) object.Event {
	return object.Event{Key: object.Key{Kind: object.Secret, Namespace: id.Namespace, Name: id.Name}, Err: err}
}

// answer passes on news of a Secret, together with the routes that waited for it.
func (s *Source) answer(w *secretWatch, e object.Event) {
	if w.holders == 0 {
		return
	}
	s.batch = append(s.batch, e)
	w.failed = e.Err != nil
	if !w.answered {
		w.answered = true
		for name, r := range w.waiting {
			s.pass(table.ID{Namespace: w.id.Namespace, Name: name}, r, r.decode())
		}
		w.waiting = nil
		s.unanswered--
		s.signal()
	}
	s.flush()
}
