package gateway

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// parent is a Gateway or a ListenerSet, as planned. It is immutable once the plan is made.
type parent struct {
	meta
	// gateway and tls are the Gateway's, also in a ListenerSet.
	gateway table.ID
	tls     v1.GatewayTLSConfig
	// refusal keeps all of it from being accepted.
	refusal   verdict.Refusal
	listeners []listener
	// front is nil for a ListenerSet.
	front *front
}

// front is how clients reach a Gateway.
type front struct {
	class string
	// addresses are the local ones, or those that are asked of a load balancer.
	addresses []netip.Addr
	// unplaced says why it has no address.
	unplaced verdict.Refusal
	// ports are those of its ListenerSets too.
	ports          []port
	infrastructure v1.GatewayInfrastructure
}

type port struct {
	number   uint16
	protocol table.Protocol
}

// maxPorts limits those of one Gateway with its ListenerSets.
const maxPorts = 64

type listener struct {
	name v1.SectionName
	port
	host string
	mode table.SiteMode
	// certificates are set for a listener that ends TLS.
	certificates []v1.SecretObjectReference
	endsTLS      bool
	// acme asks for its certificate.
	acme  bool
	kinds []object.Kind
	from  namespaces

	// refusal keeps it from being accepted; conflicted says that another listener is the cause.
	refusal    verdict.Refusal
	conflicted bool
	badKinds   verdict.Refusal
	// overlaps means that another listener with TLS has some of its hosts.
	overlaps bool
}

// attachesLike reports whether routes see no difference between two versions.
func (p *parent) attachesLike(other *parent) bool {
	return p.gateway == other.gateway && p.refusal == other.refusal && reflect.DeepEqual(p.tls.Backend, other.tls.Backend) &&
		reflect.DeepEqual(p.listeners, other.listeners) && (p.front == nil || p.front.unplaced == other.front.unplaced)
}

// namespaces are those that may attach something.
type namespaces struct {
	from     v1.FromNamespaces
	selector *metav1.LabelSelector
}

func (a *API) allows(n namespaces, own, other string) bool {
	switch n.from {
	case v1.NamespacesFromAll:
		return true
	case v1.NamespacesFromSame:
		return own == other
	case v1.NamespacesFromSelector:
		// An API server gives every namespace that label; files do not.
		selector, err := metav1.LabelSelectorAsSelector(n.selector)
		return err == nil && selector.Matches(labels.Merge(a.labels[other], labels.Set{corev1.LabelMetadataName: other}))
	}
	return false
}

func sortedByAge[T any](all map[table.ID]given[T]) []given[T] {
	return slices.SortedFunc(maps.Values(all), func(a, b given[T]) int { return byAge(&a.meta, &b.meta) })
}

// plan works out all that follows from the classes, Gateways and ListenerSets alone.
func (a *API) plan() map[table.ID]*parent {
	parents := map[table.ID]*parent{}
	var ours []*parent
	for _, g := range sortedByAge(a.gateways) {
		// In a cluster, another controller serves it. In a file, that is more likely a slip.
		_, isOurs := a.classes[string(g.object.Spec.GatewayClassName)]
		if (isOurs || !a.InCluster) && a.compiler.InShard(g.id.Namespace) {
			parents[g.id] = a.planGateway(g)
			ours = append(ours, parents[g.id])
		}
	}
	families := map[table.ID][]*parent{}
	for _, s := range sortedByAge(a.sets) {
		ref := &s.object.Spec.ParentRef
		to := refer(s.id, cmp.Or(ref.Group, new(v1.Group(v1.GroupName))), ref.Kind, gatewayKind, ref.Namespace, ref.Name)
		if g := parents[to.ID]; g != nil && g.front != nil && to.group == v1.GroupName && a.compiler.InShard(s.id.Namespace) {
			parents[s.id] = a.planSet(s, g)
			families[g.id] = append(families[g.id], parents[s.id])
		}
	}
	a.place(ours)
	taken := slices.AppendSeq(slices.Clone(a.Reserved), maps.Values(a.direct))
	for _, g := range ours {
		taken = a.settleListeners(g, families[g.id], taken)
	}
	return parents
}

func (a *API) planGateway(g given[*v1.Gateway]) *parent {
	spec := &g.object.Spec
	p := &parent{meta: g.meta, gateway: g.id, tls: ptr.Deref(spec.TLS, v1.GatewayTLSConfig{}), listeners: planListeners(spec.Listeners)}
	p.front = &front{class: string(spec.GatewayClassName), infrastructure: ptr.Deref(spec.Infrastructure, v1.GatewayInfrastructure{})}
	switch class, isOurs := a.classes[p.front.class]; {
	case !isOurs:
		p.refusal = refuse(v1.GatewayReasonInvalid, "there is no GatewayClass %q with the controllerName %s", p.front.class, a.Controller)
	case class.Reason != "":
		p.refusal = refuse(v1.GatewayReasonInvalidParameters, "its GatewayClass is not accepted: %s", class.Message)
	case p.front.infrastructure.ParametersRef != nil:
		p.refusal = refuse(v1.GatewayReasonInvalidParameters, "spec.infrastructure.parametersRef is set, but the router takes no parameters")
	default:
		p.front.addresses, p.refusal = requestedAddresses(spec.Addresses)
	}
	return p
}

func (a *API) planSet(s given[*v1.ListenerSet], g *parent) *parent {
	p := &parent{meta: s.meta, gateway: g.id, tls: g.tls}
	var from namespaces
	if allowed := a.gateways[g.id].object.Spec.AllowedListeners; allowed != nil && allowed.Namespaces != nil {
		from = namespaces{ptr.Deref(allowed.Namespaces.From, v1.NamespacesFromNone), allowed.Namespaces.Selector}
	}
	switch {
	case !a.allows(from, g.id.Namespace, s.id.Namespace):
		p.refusal = refuse(v1.ListenerSetReasonNotAllowed, "the allowedListeners of its Gateway do not include this namespace")
	case g.refusal.Reason != "":
		p.refusal = refuse(v1.ListenerSetReasonParentNotAccepted, "its Gateway is not accepted")
	default:
		p.listeners = planListeners(listenersOf(s.object))
	}
	return p
}

func planListeners(specs []v1.Listener) []listener {
	listeners := make([]listener, len(specs))
	for i := range specs {
		listeners[i] = planListener(&specs[i])
	}
	return listeners
}

func planListener(spec *v1.Listener) listener {
	l := listener{
		name: spec.Name, port: port{number: uint16(spec.Port)}, host: cmp.Or(string(ptr.Deref(spec.Hostname, "")), table.AnyHost),
		from: namespaces{from: v1.NamespacesFromSame},
	}
	tls := ptr.Deref(spec.TLS, v1.ListenerTLSConfig{})
	passthrough := ptr.Deref(tls.Mode, v1.TLSModeTerminate) == v1.TLSModePassthrough
	switch spec.Protocol {
	case v1.HTTPProtocolType:
		l.kinds = []object.Kind{httpKind, grpcKind}
	case v1.HTTPSProtocolType:
		if l.protocol, l.kinds, l.endsTLS = table.ProtocolTLS, []object.Kind{httpKind, grpcKind}, true; passthrough {
			l.refusal = refuse(v1.ListenerReasonUnsupportedValue, "tls.mode Passthrough needs the protocol TLS")
		}
	case v1.TLSProtocolType:
		if l.protocol, l.kinds, l.mode, l.endsTLS = table.ProtocolTLS, []object.Kind{tlsKind}, table.SiteRelay, !passthrough; l.endsTLS {
			l.mode = table.SiteOpenAndRelay
		}
	case v1.TCPProtocolType:
		l.protocol, l.kinds, l.mode, l.host = table.ProtocolTCP, []object.Kind{tcpKind}, table.SiteRelay, table.AnyHost
	default:
		l.refusal = refuse(v1.ListenerReasonUnsupportedProtocol, "the protocol %q is none of HTTP, HTTPS, TLS and TCP", spec.Protocol)
	}
	if l.endsTLS {
		l.certificates = tls.CertificateRefs
		l.acme, _ = strconv.ParseBool(string(tls.Options[compile.ACMEAnnotation])) // What is not true is false.
	}
	allowed := ptr.Deref(spec.AllowedRoutes, v1.AllowedRoutes{})
	if n := allowed.Namespaces; n != nil {
		l.from = namespaces{ptr.Deref(n.From, v1.NamespacesFromSame), n.Selector}
	}
	if len(allowed.Kinds) > 0 {
		possible := l.kinds
		l.kinds = nil
		for _, k := range allowed.Kinds {
			if kind := object.Kind(k.Kind); ptr.Deref(k.Group, v1.GroupName) != v1.GroupName || !slices.Contains(possible, kind) {
				l.badKinds = refuse(v1.ListenerReasonInvalidRouteKinds, "a listener of the protocol %s takes no %s", spec.Protocol, kind)
			} else if !slices.Contains(l.kinds, kind) {
				l.kinds = append(l.kinds, kind)
			}
		}
	}
	return l
}

// settleListeners refuses the listeners of a Gateway and its sets that cannot be
// told apart, and finds its ports. It returns taken with those added.
func (a *API) settleListeners(g *parent, sets []*parent, taken []routespec.ListenAddress) []routespec.ListenAddress {
	if g.refusal.Reason != "" {
		return taken
	}
	type site struct {
		port uint16
		host string
	}
	f, sites := g.front, map[site]bool{}
	for _, p := range append([]*parent{g}, sets...) {
		// One that loses to an earlier object's is no rival to those beside it.
		for i := range p.listeners {
			switch l := &p.listeners[i]; {
			case l.refusal.Reason != "":
			case slices.ContainsFunc(f.ports, func(open port) bool { return open.number == l.number && open != l.port }):
				l.conflict(v1.ListenerReasonProtocolConflict)
			case sites[site{l.number, l.host}]:
				l.conflict(v1.ListenerReasonHostnameConflict)
			}
		}
		refuseTwins(p.listeners)
		for i := range p.listeners {
			l := &p.listeners[i]
			open := slices.Index(f.ports, l.port)
			switch {
			case l.refusal.Reason != "":
			case open < 0 && len(f.ports) == maxPorts:
				l.refusal = refuse(v1.ListenerReasonPortUnavailable, "a Gateway may have at most %d ports", maxPorts)
			case open < 0 && a.isTaken(f, l.number, taken):
				l.refusal = refuse(v1.ListenerReasonPortUnavailable, "the port %d is the router's own, or another Gateway's", l.number)
			default:
				if sites[site{l.number, l.host}] = true; open < 0 {
					f.ports = append(f.ports, l.port)
				}
			}
		}
	}
	if a.InCluster || len(a.Addresses) > 0 {
		return taken // no other Gateway has its addresses
	}
	for _, p := range f.ports {
		taken = append(taken, a.sockets(f, p.number)...)
	}
	return taken
}

// refuseTwins settles the conflicts within one object, in which no listener wins.
func refuseTwins(listeners []listener) {
	var valid []*listener
	for i := range listeners {
		if listeners[i].refusal.Reason == "" {
			valid = append(valid, &listeners[i])
		}
	}
	for _, l := range valid {
		for _, other := range valid {
			switch {
			case l == other || l.number != other.number:
			case l.protocol != other.protocol:
				l.conflict(v1.ListenerReasonProtocolConflict)
			case l.host == other.host:
				l.conflict(v1.ListenerReasonHostnameConflict)
			case l.protocol == table.ProtocolTLS && intersect(l.host, other.host) != "":
				l.overlaps = true
			}
		}
	}
}

func (l *listener) conflict(reason v1.ListenerConditionReason) {
	l.conflicted, l.refusal = true, refuse(reason, "another listener of the port %d has the same hostname", l.number)
	if reason == v1.ListenerReasonProtocolConflict {
		l.refusal = refuse(reason, "another listener of the port %d has a protocol that cannot share it", l.number)
	}
}

// intersect returns the narrower of two hosts if the other covers it, and else nothing.
func intersect(a, b string) string {
	covers := func(wide, narrow string) bool {
		return wide == narrow || wide == table.AnyHost || strings.HasPrefix(wide, "*.") && strings.HasSuffix(narrow, wide[1:])
	}
	switch {
	case covers(a, b):
		return b
	case covers(b, a):
		return a
	}
	return ""
}
