package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// secretWatch follows one Secret or ConfigMap for as long as a route names it.
// Its fields are guarded by Source.mu.
type secretWatch struct {
	object.Want
	holders int
	// stop ends its own watch. It has none while it is pooled, and is fed once
	// the pool has said anything of it.
	stop        context.CancelFunc
	pooled, fed bool
	// answered means that the compiler has been told something of the Secret,
	// and failed or absent what the last thing was.
	answered, failed, absent bool
	// waiting holds, by name, the routes that wait for the first answer.
	waiting map[string]*storedRoute
	// failingSince is when the present run of failed lists began.
	failingSince time.Time
}

func canExist(key object.Key) bool {
	return len(validation.IsDNS1123Subdomain(key.Name)) == 0 && len(validation.IsDNS1123Label(key.Namespace)) == 0
}

// holdSecret returns the watch of a Route's Secret, or nil if none can have that name.
func (s *Source) holdSecret(id table.ID) *secretWatch {
	if id.Name == "" {
		return nil
	}
	return s.hold(object.Want{Key: object.Key{Kind: object.Secret, Namespace: id.Namespace, Name: id.Name}, Alone: true})
}

func (s *Source) hold(want object.Want) *secretWatch {
	if !canExist(want.Key) {
		return nil
	}
	w := s.secrets[want.Key]
	if w == nil {
		w = &secretWatch{Want: want, stop: func() {}}
		s.secrets[want.Key] = w
		if s.unanswered++; want.Alone {
			s.watchAlone(w)
		} else {
			s.join(w)
		}
	}
	if want.Alone && !w.answered && w.waiting == nil {
		w.waiting = map[string]*storedRoute{}
	}
	w.holders++
	return w
}

func (s *Source) watchAlone(w *secretWatch) {
	ctx, stop := context.WithCancel(s.ctx)
	w.stop = stop
	m := &mirror{client: s.client, query: named(referredTo(w.Kind), w.Namespace, w.Name), maxPause: s.cfg.SecretPatience / 2}
	m.deliver = func(changes []change) {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch w.failingSince = (time.Time{}); {
		case ctx.Err() != nil:
		case len(changes) > 0:
			s.answer(w, changes[0].event(w.Kind))
		case !w.answered || w.failed || len(m.versions) == 0 && !w.absent:
			s.answer(w, absent(w.Key))
		}
		s.flush()
	}
	m.listFailed = func(err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if ctx.Err() == nil && s.fail(w, err) {
			// The compiler has dropped the Secret, so the next list is all news.
			clear(m.versions)
		}
		s.flush()
	}
	s.spawn(func() { m.run(ctx) })
}

func (s *Source) releaseSecret(w *secretWatch) {
	if w == nil {
		return
	}
	if w.holders--; w.holders > 0 {
		return
	}
	w.stop()
	delete(s.secrets, w.Key)
	// Even without an answer, the compiler may have the Secret from the saved state.
	s.batch = append(s.batch, object.Event{Key: w.Key, Deleted: true})
	if !w.answered {
		s.unanswered--
	}
}

func (s *Source) secretsAnswered() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unanswered == 0
}

// fail takes a failed list, and reports whether it told the compiler.
func (s *Source) fail(w *secretWatch, err error) bool {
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
	s.answer(w, object.Event{Key: w.Key, Err: err})
	return true
}

// answer queues news of a Secret, together with the routes that waited for it.
func (s *Source) answer(w *secretWatch, e object.Event) {
	if w.holders == 0 {
		return
	}
	e.Absent = e.Deleted
	s.batch = append(s.batch, e)
	w.failed, w.absent = e.Err != nil, e.Absent
	if !w.answered {
		w.answered = true
		for name, r := range w.waiting {
			s.pass(table.ID{Namespace: w.Namespace, Name: name}, r, r.decode())
		}
		w.waiting = nil
		s.unanswered--
		s.signal()
	}
}
