package kube

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	"go.uber.org/zap"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/source/object"
)

const (
	// staleAfter lets a watch be renewed, as it is every few minutes, without
	// the view counting as stale.
	staleAfter = 2 * time.Second
	// retryPause is the longest pause between tries of the main watches.
	retryPause = 4 * time.Second
)

// Config configures a [Source] or a [Client.Snapshot].
type Config struct {
	// Admission says which routes are in the shard, and whether Secrets are read.
	Admission admit.Options
	// WatchEndpoints reads Endpoints instead of EndpointSlices.
	WatchEndpoints bool
	// Kinds are read as well, where the cluster has them and the router may. With
	// any of them, the cluster need not have Routes.
	Kinds []object.Kind
	// Resolve, if set, adds to a snapshot the objects that its routes refer to.
	Resolve func(events []object.Event, fetch func([]object.Want) []object.Event) []object.Event
	// Resync is how often Projects are listed. The default is 30 minutes.
	Resync time.Duration
	// SecretPatience is how long reading a Secret must keep failing before its
	// routes are refused, unless the very first try is forbidden. An API server
	// that is starting forbids everything for a moment, which must not take
	// routes down. It also bounds the time between tries. The default is 30 s.
	SecretPatience time.Duration
	// Self, if it is set, is followed to learn where the router stands.
	Self Self
	// Listed, if set, is told before the source has synced of the kinds whose
	// first list is complete, again and again.
	Listed func(object.Kind)
	// Fallback, if set, is called when a list fails before the source has synced.
	// If it returns true the router has other objects, and no failure ends the source.
	Fallback func() bool
	// Remembers, which needs Fallback, reports whether those other objects include a kind.
	Remembers func(object.Kind) bool
	Log       *zap.Logger
}

// queries returns what the compiler needs to see, Secrets aside. The first is
// for the namespaces if the shard filters them.
func (cfg *Config) queries() (queries []query) {
	shard := &cfg.Admission.Shard
	if shard.FiltersNamespaces() {
		q := query{resource: namespaces, labels: shard.NamespaceLabels.String()}
		if shard.Projects {
			q.resource = projects
		}
		queries = append(queries, q)
	}
	// Fields are matched here, as a CRD's server knows fewer than OpenShift's.
	selected := query{resource: routes, namespace: shard.Namespace, optional: len(cfg.Kinds) > 0}
	if shard.RouteLabels != nil {
		selected.labels = shard.RouteLabels.String()
	}
	queries = append(queries, selected, query{resource: services, namespace: shard.Namespace}, cfg.endpointsIn(shard.Namespace))
	return append(queries, cfg.optionalQueries()...)
}

func (cfg *Config) endpointsIn(namespace string) query {
	if cfg.WatchEndpoints {
		return query{resource: endpoints, namespace: namespace}
	}
	return slicesIn(namespace)
}

func slicesIn(namespace string) query {
	return query{resource: endpointSlices, namespace: namespace, labels: discoveryv1.LabelServiceName}
}

// Source feeds a cluster's objects to the compiler. Whatever happens to the API
// server, it withdraws nothing until it has seen that it is gone.
type Source struct {
	client *Client
	cfg    Config
	// mirrors are those of Config.queries, and extras those that serve Self.
	mirrors, extras []*mirror
	self            *locator
	routeSeen       func(*routev1.Route)
	// wake tells Run that a mirror or a Secret has made progress.
	wake    chan struct{}
	workers sync.WaitGroup
	// answering is closed once Services have been listed.
	answering chan struct{}
	fetching  atomic.Bool
	lookups   chan struct{}

	// mu guards the rest, and keeps events in order on their way to the sink.
	mu   sync.Mutex
	ctx  context.Context
	sink object.Sink
	// routes is keyed by namespace, then by name.
	routes map[string]map[string]*storedRoute
	// namespaces holds the selected ones, if the shard filters them.
	namespaces map[string]struct{}
	secrets    map[object.Key]*secretWatch
	pools      map[object.Kind]*pool
	// fetched holds what the compiler has asked for, and postponed what it has asked for too soon.
	fetched   map[object.Key]*secretWatch
	postponed map[object.Key]object.Want
	// unanswered counts the Secrets that have not yet been read or refused.
	unanswered int
	// batch collects the events that go to the sink together.
	batch []object.Event
}

// NewSource returns a source that does nothing until [Source.Run].
func NewSource(client *Client, cfg Config) *Source {
	cfg.Log = cmp.Or(cfg.Log, zap.NewNop())
	cfg.SecretPatience = cmp.Or(cfg.SecretPatience, 30*time.Second)
	s := &Source{
		client:     client,
		cfg:        cfg,
		self:       &locator{Self: cfg.Self, slices: map[string]podSlice{}},
		wake:       make(chan struct{}, 1),
		routes:     map[string]map[string]*storedRoute{},
		namespaces: map[string]struct{}{},
		secrets:    map[object.Key]*secretWatch{},
		pools:      map[object.Kind]*pool{},
		fetched:    map[object.Key]*secretWatch{},
		postponed:  map[object.Key]object.Want{},
		answering:  make(chan struct{}),
		lookups:    make(chan struct{}, maxLookups),
	}
	answered := sync.OnceFunc(func() { close(s.answering) })
	for _, q := range cfg.queries() {
		m := s.newMirror(q, func(changes []change) {
			if s.receive(q.kind, changes); q.resource == services {
				answered()
			}
		})
		if q.optional && q.resource != routes {
			m.maxPause = absentPause
		}
		s.mirrors = append(s.mirrors, m)
	}
	if self := cfg.Self; self.Namespace != "" {
		s.extras = append(s.extras, s.newMirror(slicesIn(self.Namespace), s.self.receiveSlices))
		if self.Home != nil {
			s.extras = append(s.extras, s.newMirror(named(namespaces, "", self.Namespace), s.self.receiveHome))
		}
		if self.Node != "" {
			s.extras = append(s.extras, s.newMirror(named(nodes, "", self.Node), s.self.receiveNode))
		}
	}
	return s
}

// SetRouteSeen has seen shown each version of each Route in the shard, once
// [Source.Route] returns it. That must neither block nor modify the route.
// It is called before Run.
func (s *Source) SetRouteSeen(seen func(*routev1.Route)) { s.routeSeen = seen }

func (s *Source) newMirror(q query, deliver func([]change)) *mirror {
	return &mirror{client: s.client, query: q, deliver: deliver, contactChanged: s.signal, maxPause: retryPause}
}

func (s *Source) signal() { pause.Wake(s.wake) }

// Run watches until ctx is done. It fails only before it has synced, and only
// if waiting cannot help: for want of valid credentials, trust or any API of routes.
func (s *Source) Run(ctx context.Context, sink object.Sink) error {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		s.mu.Lock() // for spawn
		cancel()
		s.mu.Unlock()
		s.workers.Wait()
	}()
	s.mu.Lock()
	s.ctx, s.sink = ctx, sink
	s.mu.Unlock()
	for _, m := range slices.Concat(s.mirrors, s.extras) {
		s.workers.Go(func() {
			if s.awaitServer(ctx, m); m.query.resource == projects {
				m.poll(ctx, cmp.Or(s.cfg.Resync, 30*time.Minute))
			} else {
				m.run(ctx)
			}
		})
	}

	ticker := time.NewTicker(staleAfter / 4)
	defer ticker.Stop()
	m := monitor{Source: s}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		case <-s.wake:
		}
		if err := m.look(); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

// spawn starts a worker, unless Run is ending. It needs s.mu.
func (s *Source) spawn(work func()) {
	if s.ctx.Err() == nil {
		s.workers.Go(work)
	}
}

// Stale returns for how long the view of the cluster has been out of date, or
// zero if it is current.
func (s *Source) Stale() time.Duration {
	var longest time.Duration
	for _, m := range s.mirrors {
		if lost := m.state().lost; !lost.IsZero() {
			longest = max(longest, time.Since(lost))
		}
	}
	if longest < staleAfter {
		return 0
	}
	return longest
}

// Cordoned reports whether the router should fail its readiness, because its
// Node is about to be drained and another router can take its traffic.
func (s *Source) Cordoned() bool { return s.self.shouldYield(time.Now()) }

func (s *Source) receive(kind object.Kind, changes []change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range changes {
		switch e := c.event(kind); kind {
		case object.Route:
			s.receiveRoute(c.id, e.Route)
		case object.Namespace:
			s.batch = append(s.batch, e)
			s.receiveNamespace(c.id.Name, !e.Deleted)
		default:
			s.batch = append(s.batch, e)
		}
	}
	s.flush()
}

func (s *Source) flush() {
	if len(s.batch) > 0 {
		s.sink.Apply(s.batch...)
		s.batch = nil
	}
}
