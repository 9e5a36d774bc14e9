package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// maxLookups bounds the requests for single objects that are in flight.
const maxLookups = 8

// unusedSecrets leaves out types that no route has a use for. Helm's are large.
const unusedSecrets = "type!=helm.sh/release.v1,type!=kubernetes.io/service-account-token," +
	"type!=kubernetes.io/dockercfg,type!=kubernetes.io/dockerconfigjson"

var _ object.Fetcher = (*Source)(nil)

// Fetching implements [object.Fetcher].
func (s *Source) Fetching() bool { return s.fetching.Load() }

// Fetch implements [object.Fetcher].
func (s *Source) Fetch(wanted []object.Want, dropped []object.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range dropped {
		s.releaseSecret(s.fetched[key])
		delete(s.fetched, key)
		delete(s.postponed, key)
	}
	for _, want := range wanted {
		if s.Fetching() {
			s.fetch(want)
		} else {
			s.postponed[want.Key] = want
		}
	}
	s.flush()
}

// startFetching takes up what routes from the saved state have asked for. To try
// while the API server was away would have taken those routes down.
func (s *Source) startFetching() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fetching.Store(true)
	for _, want := range s.postponed {
		s.fetch(want)
	}
	clear(s.postponed)
	s.flush()
}

func (s *Source) fetch(want object.Want) {
	w := s.hold(want)
	if s.fetched[want.Key] = w; w == nil || w.absent {
		s.batch = append(s.batch, absent(want.Key))
	}
}

func absent(key object.Key) object.Event { return object.Event{Key: key, Deleted: true, Absent: true} }

func referredTo(kind object.Kind) *resource {
	if kind == object.Secret {
		return secrets
	}
	return resourceOf(kind)
}

// allOf selects what a pool follows.
func (cfg *Config) allOf(kind object.Kind) query {
	q := query{resource: referredTo(kind), namespace: cfg.Admission.Shard.Namespace}
	if kind == object.Secret {
		q.fields = unusedSecrets
	}
	return q
}

// pool follows all Secrets, or all ConfigMaps, in one watch, and passes on those
// that are wanted. Of the others it keeps only the version. Without the right to
// that, each wanted object gets a watch of its own. Source.mu guards its fields.
type pool struct {
	*mirror
	// open means that it has listed, and denied that it may not.
	open, denied   bool
	forbiddenSince time.Time
}

// join has an object followed by its kind's pool, which starts at first need.
func (s *Source) join(w *secretWatch) {
	p := s.pools[w.Kind]
	if p == nil {
		p = &pool{mirror: &mirror{client: s.client, query: s.cfg.allOf(w.Kind), maxPause: absentPause}}
		p.deliver = func(changes []change) { s.receivePool(p, changes) }
		p.listFailed = func(err error) { s.failPool(p, err) }
		p.contactChanged = func() { s.openPool(p) }
		s.pools[w.Kind] = p
		s.spawn(func() { p.run(s.ctx) })
	}
	if scope := p.query.namespace; p.denied || scope != "" && scope != w.Namespace {
		w.Alone = w.Alone || !p.denied
		s.watchAlone(w)
	} else if w.pooled = true; p.open {
		s.spawn(func() { s.lookUp(p, w) })
	}
}

// members returns the watches that use a pool, or would if they could.
func (s *Source) members(p *pool) (members []*secretWatch) {
	for _, w := range s.secrets {
		if w.Kind == p.query.kind && !w.Alone {
			members = append(members, w)
		}
	}
	return members
}

func (s *Source) receivePool(p *pool, changes []change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range changes {
		e := c.event(p.query.kind)
		if w := s.secrets[e.Key]; w != nil && w.pooled {
			w.fed = true
			s.answer(w, e)
		}
	}
	s.flush()
}

func (s *Source) openPool(p *pool) {
	current := p.state().lost.IsZero()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !current {
		return
	}
	if p.forbiddenSince = (time.Time{}); p.open {
		return
	}
	p.open, p.denied = true, false
	for _, w := range s.members(p) {
		w.stop()
		if w.pooled = true; !w.fed {
			s.spawn(func() { s.lookUp(p, w) })
		}
	}
}

func (s *Source) failPool(p *pool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	forbidden := apierrors.IsForbidden(err)
	if !forbidden {
		p.forbiddenSince = time.Time{}
	} else if p.forbiddenSince.IsZero() {
		p.forbiddenSince = time.Now()
	}
	if p.denied || p.open && (!forbidden || time.Since(p.forbiddenSince) < s.cfg.SecretPatience) {
		return
	}
	p.open, p.denied = false, forbidden
	for _, w := range s.members(p) {
		if forbidden {
			w.pooled, w.fed = false, false
			s.watchAlone(w)
		} else {
			s.fail(w, err)
		}
	}
	s.flush()
}

// lookUp reads an object that the pool has passed over, or has not seen.
func (s *Source) lookUp(p *pool, w *secretWatch) {
	q := named(p.query.resource, w.Namespace, w.Name)
	if p.query.fields != "" {
		q.fields += "," + p.query.fields
	}
	for {
		select {
		case s.lookups <- struct{}{}:
		case <-s.ctx.Done():
			return
		}
		found := change{id: table.ID{Namespace: w.Namespace, Name: w.Name}}
		_, err := s.client.list(s.ctx, q, func(o metav1.Object) { found.object = o })
		<-s.lookups
		if s.lookedUp(p, w, found, err) {
			return
		}
		pause.For(s.ctx, retryPause)
	}
}

// lookedUp reports whether there is no need to try again.
func (s *Source) lookedUp(p *pool, w *secretWatch, found change, err error) bool {
	// Whatever the watch has shown meanwhile, it will also show all that follows.
	p.work.Lock()
	defer p.work.Unlock()
	s.mu.Lock()
	done := w.fed || !w.pooled || w.holders == 0 || s.ctx.Err() != nil
	if !done && err != nil {
		s.fail(w, err)
		s.flush()
	}
	s.mu.Unlock()
	if !done && err == nil {
		p.commit([]change{found})
	}
	return done || err == nil
}

// fetchOnce is Fetch for a snapshot.
func (c *Client) fetchOnce(ctx context.Context, cfg *Config, wanted []object.Want) (events []object.Event) {
	// Beyond this many, one list costs less than a request for each.
	const few = 50
	shared := map[object.Kind]map[object.Key]bool{object.Secret: {}, object.ConfigMap: {}}
	var single []object.Key
	for _, w := range wanted {
		if w.Alone || len(wanted) <= few {
			single = append(single, w.Key)
		} else {
			shared[w.Kind][w.Key] = true
		}
	}
	for kind, keys := range shared {
		if len(keys) > 0 {
			// What it fails to find is asked for by name.
			_, _ = c.list(ctx, cfg.allOf(kind), func(o metav1.Object) {
				if e := changeOf(o).event(kind); keys[e.Key] {
					events = append(events, e)
					delete(keys, e.Key)
				}
			})
		}
		for key := range keys {
			single = append(single, key)
		}
	}
	for _, key := range single {
		if !canExist(key) {
			continue
		}
		_, err := c.list(ctx, named(referredTo(key.Kind), key.Namespace, key.Name), func(o metav1.Object) {
			events = append(events, changeOf(o).event(key.Kind))
		})
		if err != nil {
			events = append(events, object.Event{Key: key, Err: err})
		}
	}
	return events
}
