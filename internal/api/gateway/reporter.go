package gateway

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/compile/status"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// Client is the part of a cluster's client that a [Reporter] needs.
type Client interface {
	status.Client
	Get(ctx context.Context, path string, out any) error
	Write(ctx context.Context, method, path, contentType string, body []byte) error
}

// ReporterConfig configures a [Reporter].
type ReporterConfig struct {
	Config
	Client Client
	// Listening reports whether the router has a listener's address open.
	Listening func(address string) bool
	// Pod is this router's name. It and the other routers are in the namespace of the Ledger.
	Pod string
	// FirstPort and LastPort bound the ports that the ledger hands out.
	FirstPort, LastPort uint16
	ServiceType         corev1.ServiceType
	Log                 *zap.Logger
}

// Reporter is the [status.Writer] of Gateway API. The status of a Gateway, a
// ListenerSet or a policy sums up several verdicts, the router's open ports and
// the Gateway's Service, so it is worked out here and not by the compiler.
type Reporter struct {
	cfg ReporterConfig
	// direct take the compiler's verdicts as they are, and summed take those of sum.
	direct, summed []status.Writer
	services       *services
	wake           chan struct{}

	mu sync.Mutex
	// verdicts has those that are summed up, and sent what was last made of them.
	verdicts, sent map[table.ID]*compile.Verdict
	routes         map[table.ID]*routeStatus
	attached       map[listenerID]int32
	uses           map[policyUse]int32
}

// NewReporter returns a reporter that writes nothing until [Reporter.Run].
func NewReporter(cfg ReporterConfig) *Reporter {
	cfg.Log = cmp.Or(cfg.Log, zap.NewNop())
	r := &Reporter{
		cfg: cfg, wake: make(chan struct{}, 1), verdicts: map[table.ID]*compile.Verdict{}, sent: map[table.ID]*compile.Verdict{},
		routes: map[table.ID]*routeStatus{}, attached: map[listenerID]int32{}, uses: map[policyUse]int32{},
	}
	r.services = &services{cfg: &r.cfg, changed: r.wake, exposed: map[table.ID]exposure{}, classes: map[table.ID]string{}, left: map[table.ID]types.UID{}}
	r.direct = append(r.direct, patcher(r, classKind, func(o object.Object) v1.GatewayClassStatus { return o.(*v1.GatewayClass).Status }, mergeClass))
	for _, kind := range routeKinds {
		r.direct = append(r.direct, patcher(r, kind, readRoute, r.mergeRoute))
	}
	r.summed = []status.Writer{
		patcher(r, gatewayKind, readGateway, mergeGateway), patcher(r, setKind, readSet, mergeSet),
		patcher(r, policyKind, func(o object.Object) v1.PolicyStatus { return o.(*v1.BackendTLSPolicy).Status }, r.mergePolicy),
	}
	return r
}

func patcher[S any](r *Reporter, kind object.Kind, read func(object.Object) S, merge func(*compile.Verdict, S) S) status.Writer {
	return status.New(status.Config[S]{Kind: kind, Read: read, Merge: merge, Client: r.cfg.Client, Log: r.cfg.Log})
}

// Seen implements [status.Writer].
func (r *Reporter) Seen(e *object.Event) {
	r.services.seen(e)
	for _, writers := range [...][]status.Writer{r.direct, r.summed} {
		for _, w := range writers {
			w.Seen(e)
		}
	}
}

// SetVerdicts implements [status.Writer].
func (r *Reporter) SetVerdicts(updates []compile.Update) {
	for _, w := range r.direct {
		w.SetVerdicts(updates)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, u := range updates {
		switch kind := object.Kind(u.ID.Kind); {
		case slices.Contains(routeKinds, kind):
			r.count(r.routes[u.ID], -1)
			if delete(r.routes, u.ID); u.Verdict != nil {
				r.routes[u.ID], _ = u.Verdict.Status.(*routeStatus)
				r.count(r.routes[u.ID], +1)
			}
		case kind != gatewayKind && kind != setKind && kind != policyKind:
			continue
		case u.Verdict == nil:
			delete(r.verdicts, u.ID)
		default:
			r.verdicts[u.ID] = u.Verdict
		}
		pause.Wake(r.wake)
	}
}

func (r *Reporter) count(route *routeStatus, delta int32) {
	if route != nil {
		add(r.attached, route.listeners, delta)
		add(r.uses, route.policies, delta)
	}
}

func add[K comparable](counts map[K]int32, keys []K, delta int32) {
	for _, key := range keys {
		if counts[key] += delta; counts[key] == 0 {
			delete(counts, key)
		}
	}
}

const (
	// sumPause keeps a burst of routes from costing a write of their Gateway each.
	sumPause = 100 * time.Millisecond
	// portCheck is how soon it is noticed that a port has been opened after all.
	portCheck = 2 * time.Second
)

// Run implements [status.Writer].
func (r *Reporter) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	r.sum() // so that no writer starts with a sum from an earlier run
	for _, w := range slices.Concat(r.direct, r.summed) {
		running.Go(func() { w.Run(ctx) })
	}
	running.Go(func() { r.services.run(ctx) })
	for {
		var recheck <-chan time.Time
		if closed := r.sum(); closed {
			recheck = time.After(portCheck)
		}
		pause.For(ctx, sumPause)
		select {
		case <-r.wake:
		case <-recheck:
		case <-ctx.Done():
			return
		}
	}
}

// sum passes on the sums that have changed, and reports whether a port is closed that should be open.
func (r *Reporter) sum() (anyClosed bool) {
	// The compiler waits for the lock, so only the copying is done under it.
	r.mu.Lock()
	s := summary{Reporter: r, verdicts: maps.Clone(r.verdicts), attached: maps.Clone(r.attached), sets: map[table.ID]int32{}}
	users := map[table.ID][]table.ID{}
	for use := range r.uses {
		users[use.policy] = append(users[use.policy], use.gateway)
	}
	r.mu.Unlock()

	gateways := map[table.ID]*parentStatus{}
	for id, v := range s.verdicts {
		if p, is := v.Status.(*parentStatus); is && p.front != nil {
			gateways[id] = p
		} else if is && v.Admitted {
			s.sets[p.gateway]++
		}
	}
	s.exposed = r.services.want(gateways)
	var updates []compile.Update
	for id, v := range s.verdicts {
		summed := *v
		switch own := v.Status.(type) {
		case *parentStatus:
			summed.Status = s.parent(v, own, gateways[own.gateway])
		case *policyStatus:
			slices.SortFunc(users[id], func(a, b table.ID) int { return cmp.Compare(a.String(), b.String()) })
			summed.Status = &policyStatus{own.unresolved, users[id]}
		}
		if !reflect.DeepEqual(&summed, r.sent[id]) {
			r.sent[id], updates = &summed, append(updates, compile.Update{ID: id, Verdict: &summed})
		}
	}
	for id := range r.sent {
		if s.verdicts[id] == nil {
			delete(r.sent, id)
			updates = append(updates, compile.Update{ID: id})
		}
	}
	for _, w := range r.summed {
		w.SetVerdicts(updates)
	}
	return s.anyClosed
}

// summary is one view of all that a parent's status depends on.
type summary struct {
	*Reporter
	verdicts  map[table.ID]*compile.Verdict
	attached  map[listenerID]int32
	sets      map[table.ID]int32
	exposed   map[table.ID]exposure
	anyClosed bool
}

// parent returns the status of a Gateway, or as much of one as a ListenerSet has.
// The gateway of a ListenerSet is nil while its Secrets are being read.
func (s *summary) parent(v *compile.Verdict, p, gateway *parentStatus) *gatewayStatus {
	addresses, waiting := s.reach(gateway)
	status := &gatewayStatus{}
	acceptance, serving := holds(accepted, refusalOf(v)), false
	var firstFault verdict.Refusal
	for i := range p.listeners {
		l, faults := &p.listeners[i], p.faults[i]
		if faults.unusable.Reason == "" {
			faults.refused, faults.unusable = s.portFaults(gateway, l.number)
		} else if v.Admitted && faults.unusable.Reason != awaited {
			acceptance = raised(accepted, refuse(v1.GatewayReasonListenersNotValid, "the listener %s is not valid", l.name))
		}
		serving, firstFault = serving || faults.unusable.Reason == "", cmp.Or(firstFault, faults.unusable)
		status.Listeners = append(status.Listeners, listenerStatus(l, faults, s.attached[listenerID{p.id, l.name}]))
	}
	switch {
	case !v.Admitted && p.front == nil:
		waiting = refusalOf(v)
	case !v.Admitted:
		waiting, addresses = refuse(v1.GatewayReasonInvalid, "%s", v.Message), nil
	case waiting.Reason != "" && p.front == nil:
		waiting = refuse(v1.ListenerSetReasonPending, "its Gateway is not programmed")
	case waiting.Reason == "" && !serving:
		waiting = refuse(v1.GatewayReasonPending, "%s", firstFault.Message)
	}
	if status.Conditions = []metav1.Condition{acceptance, holds(programmed, waiting)}; p.front == nil {
		return status
	}
	unresolved := p.clientCertificate
	if slices.ContainsFunc(p.faults, func(f listenerFaults) bool { return f.unresolved.Reason != "" }) {
		unresolved = cmp.Or(unresolved, refuse(v1.GatewayReasonListenersNotResolved, "a listener has a reference that is not resolved"))
	}
	status.Conditions = append(status.Conditions, holds(resolvedRefs, unresolved))
	if p.admitsAnyClient() {
		status.Conditions = append(status.Conditions, raised(insecure, refuse(v1.GatewayReasonConfigurationChanged, "clients without a valid certificate are admitted")))
	}
	status.Addresses, status.AttachedListenerSets = addresses, new(s.sets[p.id])
	return status
}

func (p *parent) admitsAnyClient() bool {
	return slices.ContainsFunc(p.front.ports, func(port port) bool {
		validation := p.validation(port.number)
		return validation != nil && validation.Mode == v1.AllowInsecureFallback
	})
}

// reach returns the addresses at which clients reach a Gateway, or why they do not yet.
func (s *summary) reach(g *parentStatus) (addresses []v1.GatewayStatusAddress, waiting verdict.Refusal) {
	switch {
	case g == nil:
		return nil, gatewayPending
	case g.front.unplaced.Reason != "":
		return nil, g.front.unplaced
	case s.cfg.behindServices():
		return s.exposed[g.id].addresses, s.exposed[g.id].waiting
	}
	for _, ip := range g.front.addresses {
		addresses = append(addresses, ipAddress(ip))
	}
	return addresses, verdict.Refusal{}
}

var gatewayPending = refuse(v1.GatewayReasonPending, "the Gateway is being set up")

func ipAddress(ip netip.Addr) v1.GatewayStatusAddress {
	return v1.GatewayStatusAddress{Type: new(v1.IPAddressType), Value: ip.String()}
}

// portFaults says why a valid listener is not accepted, and why it is not programmed.
func (s *summary) portFaults(g *parentStatus, port uint16) (refused, unusable verdict.Refusal) {
	if g == nil {
		return refused, gatewayPending
	}
	i := slices.IndexFunc(g.openings, func(o opening) bool { return o.port == port })
	if i < 0 || g.openings[i].target == 0 || s.cfg.behindServices() && !slices.Contains(s.exposed[g.id].ports, port) {
		return refused, refuse(v1.ListenerReasonPending, "the port %d has no address yet", port)
	}
	for _, address := range g.openings[i].addresses {
		if !s.cfg.Listening(address) {
			s.anyClosed = true
			refused = refuse(v1.ListenerReasonPortUnavailable, "a router cannot listen on %s; its log says why", address)
			return refused, refuse(v1.ListenerReasonPending, "%s", refused.Message)
		}
	}
	return refused, unusable
}

func listenerStatus(l *listener, faults listenerFaults, attached int32) v1.ListenerStatus {
	conflict := metav1.Condition{Type: conflicted, Status: metav1.ConditionFalse, Reason: string(v1.ListenerReasonNoConflicts)}
	if l.conflicted {
		conflict = raised(conflicted, l.refusal)
	}
	status := v1.ListenerStatus{Name: l.name, AttachedRoutes: attached, Conditions: []metav1.Condition{
		holds(accepted, faults.refused), holds(programmed, faults.unusable), holds(resolvedRefs, faults.unresolved), conflict,
	}}
	if l.overlaps {
		status.Conditions = append(status.Conditions, raised(overlapping, refuse(v1.ListenerReasonOverlappingHostnames, "another listener of this port has some of its hosts")))
	}
	for _, kind := range l.kinds {
		status.SupportedKinds = append(status.SupportedKinds, v1.RouteGroupKind{Group: new(v1.Group(v1.GroupName)), Kind: v1.Kind(kind)})
	}
	return status
}
