package direct

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/watch"
)

// Config configures a [Source].
type Config struct {
	Defaults annotations.Defaults
	// HTTPSPort, if set, is where redirects to HTTPS lead.
	HTTPSPort int
	// InCluster refuses names as addresses.
	InCluster bool
	// Log may be nil.
	Log *zap.Logger
	// Resolver and Refresh default to the system's, and to ten seconds.
	Resolver *net.Resolver
	Refresh  time.Duration
}

// Source keeps a sink up to date with a Spec, with the files that it refers to
// and with the addresses of its names.
type Source struct {
	config Config
	// next holds the latest plan until Run takes it; mu lets Set replace it.
	mu   sync.Mutex
	next chan *plan
	// again leads from an address to the trackers of its names.
	again atomic.Pointer[map[netip.Addr][]chan struct{}]
	// problems is replaced whole.
	problems atomic.Pointer[[]object.Problem]
}

// Problems returns the files that cannot be read now, and the names that do not resolve.
func (s *Source) Problems() []object.Problem {
	if problems := s.problems.Load(); problems != nil {
		return *problems
	}
	return nil
}

// NewSource returns a Source with an empty Spec.
func NewSource(config Config) *Source {
	config.Log = cmp.Or(config.Log, zap.NewNop())
	// Half an answer, as when only the AAAA query fails, must not drop addresses.
	config.Resolver = cmp.Or(config.Resolver, &net.Resolver{StrictErrors: true})
	config.Refresh = cmp.Or(config.Refresh, defaultRefresh)
	s := &Source{config: config, next: make(chan *plan, 1)}
	s.next <- &plan{}
	return s
}

// Set replaces the Spec, or returns an error and changes nothing. The new one
// takes effect, as a whole, once each of its new names has been looked up.
func (s *Source) Set(spec routespec.Spec) error {
	p, err := newPlan(spec, &s.config)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.next:
	default:
	}
	s.next <- p
	return nil
}

// run is the state of [Source.Run], which one goroutine owns.
type run struct {
	*Source
	sink  object.Sink
	group sync.WaitGroup
	// wanted is the latest plan, and served the latest whose names were all
	// looked up. served is nil at first.
	wanted, served *plan
	sent           map[object.Key]object.Event

	trackers map[string]*tracker
	incoming chan answer
	// answers holds each name's last good answer, or nil if all have failed.
	answers map[string][]netip.Addr
	failing map[string]error

	watcher *watch.Watcher
	touched chan struct{}
}

// Run feeds the sink until ctx ends. It fails only if it cannot watch the files
// of the first Spec.
func (s *Source) Run(ctx context.Context, sink object.Sink) error {
	r := &run{
		Source: s, sink: sink, trackers: map[string]*tracker{}, incoming: make(chan answer),
		answers: map[string][]netip.Addr{}, failing: map[string]error{}, touched: make(chan struct{}, 1),
	}
	defer r.group.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			return nil
		case p := <-s.next:
			if err := r.adopt(ctx, p); err != nil && r.served == nil {
				return err
			} else if err != nil {
				s.config.Log.Error("certificate files are read again only when the config file changes", zap.Error(err))
			}
		case <-r.touched:
			r.reload(r.wanted, r.wanted.material)
		case a := <-r.incoming:
			if was := len(r.failing); !r.note(a) && len(r.failing) == was {
				continue
			}
		}
		r.indexTrackers()
		r.publish()
		r.problems.Store(new(r.wanted.problems(r.failing)))
	}
}

func (r *run) adopt(ctx context.Context, p *plan) error {
	old := cmp.Or(r.wanted, &plan{}).material
	r.wanted = p
	for name := range p.names() {
		if r.trackers[name] == nil {
			ctx, cancel := context.WithCancel(ctx)
			t := &tracker{cancel, make(chan struct{}, 1)}
			r.trackers[name] = t
			r.group.Go(func() { r.track(ctx, name, r.incoming, t.again) })
		}
	}
	// Once the files are watched, what is unchanged keeps its identity, and what cannot be read its last version.
	defer r.reload(p, old)
	files := p.spec.Files()
	if r.watcher == nil {
		if len(files) == 0 {
			return nil
		}
		var err error
		if r.watcher, err = watch.New(); err != nil {
			return err
		}
		r.group.Go(func() {
			r.watcher.Run(ctx, func([]string) { pause.Wake(r.touched) })
		})
	}
	return r.watcher.Set(files...)
}

func (r *run) reload(p *plan, old material) {
	var err error
	if p.material, err = load(p.spec.Certificates, p.entries, old); err != nil {
		r.config.Log.Error("the last good certificate stays in use, and without one its routes are not served", zap.Error(err))
	}
}

// note records an answer, and reports whether that changes anything.
func (r *run) note(a answer) bool {
	if r.trackers[a.name] == nil {
		return false
	}
	old, known := r.answers[a.name]
	log := r.config.Log.With(zap.String("name", a.name))
	if a.err != nil {
		if r.failing[a.name] == nil {
			log.Warn("cannot resolve a name; its last addresses, if any, stay in use", zap.Stringers("addresses", old), zap.Error(a.err))
		}
		r.answers[a.name], r.failing[a.name] = old, a.err
		return !known
	}
	changed := !slices.Equal(old, a.ips)
	if changed || r.failing[a.name] != nil {
		log.Info("resolved a name", zap.Stringers("addresses", a.ips))
	}
	r.answers[a.name] = a.ips
	delete(r.failing, a.name)
	return changed
}

// publish sends what differs from what was sent before.
func (r *run) publish() {
	first := r.served == nil
	if r.wanted != r.served && r.settle() {
		r.served = r.wanted
	}
	if r.served == nil {
		return
	}
	var events []object.Event
	now := map[object.Key]object.Event{}
	for _, e := range r.served.events(r.answers) {
		if now[e.Key] = e; !reflect.DeepEqual(r.sent[e.Key], e) {
			events = append(events, e)
		}
	}
	var deletions []object.Event
	for key, old := range r.sent {
		if _, kept := now[key]; !kept {
			deletions = append(deletions, object.Event{Key: key, Origin: old.Origin, Deleted: true})
		}
	}
	if r.sent = now; len(deletions)+len(events) > 0 {
		r.sink.Apply(append(deletions, events...)...)
	}
	if first {
		r.sink.Synced()
	}
}

// settle reports whether each name of the wanted plan has been looked up, and
// if so forgets all others.
func (r *run) settle() bool {
	names := r.wanted.names()
	for name := range names {
		if _, known := r.answers[name]; !known {
			return false
		}
	}
	for name, t := range r.trackers {
		if _, used := names[name]; !used {
			t.stop()
			delete(r.trackers, name)
			delete(r.answers, name)
			delete(r.failing, name)
		}
	}
	return true
}

// Read returns a Spec's routes as they are now, and the names that do not resolve.
func Read(ctx context.Context, spec routespec.Spec, config Config) ([]object.Event, []object.Problem, error) {
	p, err := newPlan(spec, &config)
	if err != nil {
		return nil, nil, err
	}
	names := slices.Sorted(maps.Keys(p.names()))
	found := make([]answer, len(names))
	var group sync.WaitGroup
	for i, name := range names {
		group.Go(func() { found[i] = lookup(ctx, net.DefaultResolver, name) })
	}
	group.Wait()
	answers, failing := map[string][]netip.Addr{}, map[string]error{}
	for _, a := range found {
		if answers[a.name] = a.ips; a.err != nil {
			failing[a.name] = a.err
		}
	}
	return p.events(answers), p.problems(failing), nil
}

// problems returns the faults that no route's verdict tells of.
func (p *plan) problems(unresolved map[string]error) (all []object.Problem) {
	for _, c := range p.spec.Certificates {
		switch err := p.pairFaults[c.Name]; {
		case err == nil:
		case p.pairs[c.Name] != nil:
			all = append(all, object.Problem{
				Origin: c.At().Origin, Key: object.Key{Kind: object.Secret, Name: c.Name}, Kept: true, Message: err.Error() + "; the last good version is serving",
			})
		case !slices.ContainsFunc(p.spec.Routes, func(r routespec.Route) bool { return r.Certificate == c.Name }):
			all = append(all, object.Problem{Origin: c.At().Origin, Message: err.Error()})
		}
	}
	if len(unresolved) > 0 {
		origins := p.names()
		for _, name := range slices.Sorted(maps.Keys(unresolved)) {
			all = append(all, object.Problem{Origin: origins[name], Warning: true, Message: unresolved[name].Error()})
		}
	}
	return all
}
