package compile

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// IdledAnnotation marks a Service whose pods OpenShift has scaled away. They
// are woken by a connection to its cluster IP.
const IdledAnnotation = "idling.alpha.openshift.io/idled-at"

// service gathers the objects that share a Service's name, and the routes that
// use them. Any of those may be missing.
type service struct {
	id   table.ID
	info *serviceInfo
	// slices are sorted by name. The subsets of an Endpoints object count only
	// while there are none, since Kubernetes mirrors the one into the other.
	slices, subsets []*slice
	users           set[route]

	// views hold the endpoints as routes select them. Routes that select alike
	// share one. stale means that an object has changed since they were built.
	views []view
	stale bool
	// reported is what has been logged of the service's problems.
	reported []object.Problem
}

func (s *service) MapKey() table.ID { return s.id }

// serviceInfo is what matters of the Service itself.
type serviceInfo struct {
	prefersLocal, externalName bool
	// idled stays set while the service wakes.
	idled bool
	// clusterIP is zero for a headless service, and where no endpoint may have it.
	clusterIP netip.Addr
	ports     []servicePort
}

type servicePort struct {
	port
	target, appProtocol string
}

// ServicePort is one of a Service's own ports.
type ServicePort struct{ Name, AppProtocol string }

// Found says how much of what a route names exists.
type Found uint8

// The results of [Refs.ServicePort].
const (
	NoService Found = iota
	NoPort
	PortFound
)

// ServicePort finds a Service's port by its number, or if that is zero by its name.
func (r *Refs) ServicePort(id table.ID, number int32, name string) (ServicePort, Found) {
	s := r.use(id)
	if s.info == nil {
		return ServicePort{}, NoService
	}
	for _, p := range s.info.ports {
		if int32(p.number) == number || number == 0 && p.name == name {
			return ServicePort{Name: p.name, AppProtocol: p.appProtocol}, PortFound
		}
	}
	return ServicePort{}, NoPort
}

// FirstPort returns the name of a Service's first port.
func (r *Refs) FirstPort(id table.ID) string {
	if info := r.use(id).info; info != nil && len(info.ports) > 0 {
		return info.ports[0].name
	}
	return ""
}

// IsExternalName reports whether a Service is of that type, and so has no endpoints.
func (r *Refs) IsExternalName(id table.ID) bool {
	info := r.use(id).info
	return info != nil && info.externalName
}

func (r *Refs) use(id table.ID) *service {
	s := r.compiler.service(id)
	if !s.users.has(r.route) {
		s.users.add(r.route)
		r.route.services = append(r.route.services, s)
		r.compiler.dirtyServices.add(s)
	}
	return s
}

// Selection is how a route chooses among a service's ports.
type Selection struct {
	// Port is a port's name or the pod's number for it. Empty selects all.
	Port string
	// ByServiceNumber tries the Service's own numbers first, as someone who
	// writes service:port on a command line means those.
	ByServiceNumber bool
	// Clear means that the router speaks HTTP without TLS to the pods.
	Clear bool
	// ByName takes Port as a name only, so that an empty one selects the unnamed port.
	ByName bool
	// H2C asks for HTTP/2 with prior knowledge, whatever the port says of itself.
	H2C bool
}

func (sel Selection) selects(p port) bool {
	return sel.Port == p.name || !sel.ByName && (sel.Port == "" || sel.Port == strconv.Itoa(int(p.number)))
}

// Service returns the endpoints of a Service, in a slice that all routes share
// which select alike. Its zone policy is the route's if that is not nil, and else
// the Service's own or the fallback.
func (r *Refs) Service(id table.ID, sel Selection, policy *table.ZonePolicy, fallback table.ZonePolicy) table.Service {
	s := r.use(id)
	if s.info != nil && s.info.prefersLocal {
		fallback = table.ZoneLocal
	}
	v := s.view(sel)
	r.noteServiceProblem(s, v)
	return table.Service{Name: id.Name, Endpoints: v.endpoints, Idled: v.idled, ZonePolicy: *cmp.Or(policy, &fallback)}
}

type view struct {
	Selection
	endpoints []table.Endpoint
	idled     bool
}

func (c *Compiler) service(id table.ID) *service {
	s := c.services.Get(id)
	if s == nil {
		s = &service{id: id}
		c.services.Put(s)
	}
	return s
}

func (c *Compiler) invalidate(s *service) {
	s.stale = true
	c.dirtyServices.add(s)
}

func (c *Compiler) applyService(id table.ID, e *object.Event) {
	s := c.service(id)
	was := s.info
	s.info = nil
	c.invalidate(s)
	if e.Deleted {
		delete(c.waking, s)
		return
	}
	spec := &e.Service.Spec
	s.info = &serviceInfo{idled: e.Service.Annotations[IdledAnnotation] != "", externalName: spec.Type == corev1.ServiceTypeExternalName}
	if _, waking := c.waking[s]; s.info.idled {
		delete(c.waking, s)
	} else if s.info.idled = was != nil && was.idled; s.info.idled && !waking {
		c.waking[s] = time.Now().Add(wakeTime)
	}
	if ip, err := netip.ParseAddr(spec.ClusterIP); err == nil && ip.Zone() == "" && Restriction(ip, c.cfg.AllowLoopback) == "" {
		s.info.clusterIP = ip
	}
	if d := spec.TrafficDistribution; d != nil {
		s.info.prefersLocal = *d == corev1.ServiceTrafficDistributionPreferSameZone || *d == "PreferClose"
	}
	for _, p := range spec.Ports {
		if port, ok := c.port(p.Name, p.Port, p.Protocol, p.AppProtocol); ok {
			s.info.ports = append(s.info.ports, servicePort{port: port, target: p.TargetPort.String(), appProtocol: ptr.Deref(p.AppProtocol, "")})
		}
	}
}

// wakeTime is how long a service's cluster IP stays in use, unless a pod is ready
// sooner. OpenShift removes the annotation as soon as it has asked for pods.
const wakeTime = 30 * time.Second

// endWaking ends the wakings that are over, and returns when the next one will be.
func (c *Compiler) endWaking(now time.Time) (next time.Time) {
	for s, until := range c.waking {
		if !now.Before(until) || !s.isIdled() {
			s.info.idled = false
			delete(c.waking, s)
			c.invalidate(s)
		} else if next.IsZero() || until.Before(next) {
			next = until
		}
	}
	return next
}

// refreshService passes a change of a service's objects on to its routes.
func (c *Compiler) refreshService(s *service) {
	if s.stale {
		s.rebuildViews()
		for r := range s.users.all {
			c.dirtyRoutes.add(r)
		}
	}
}

// reportOrDrop logs a service's new problems, or drops it if nothing refers to it any more.
func (c *Compiler) reportOrDrop(s *service) {
	if s.users.empty() {
		s.views, s.reported, s.stale = nil, nil, false
		if !s.exists() {
			c.services.Delete(s.id)
		}
		return
	}
	problems := s.problems()
	if !slices.Equal(problems, s.reported) {
		for _, p := range problems {
			c.cfg.Log.Warn("endpoint address dropped", zap.Stringer("service", s.id), zap.String("cause", p.Message))
		}
		s.reported = problems
	}
}

func (s *service) sources() []*slice {
	if len(s.slices) > 0 {
		return s.slices
	}
	return s.subsets
}

func (s *service) problems() (problems []object.Problem) {
	for _, slice := range s.sources() {
		if slice.problem != nil {
			problems = append(problems, *slice.problem)
		}
	}
	return problems
}

// rebuildViews keeps the slice of a view that comes out the same, so that
// comparing it is done once, and not once for each route.
func (s *service) rebuildViews() {
	old := s.views
	s.views, s.stale = nil, false
	for _, was := range old {
		if v := s.view(was.Selection); slices.Equal(v.endpoints, was.endpoints) && len(v.endpoints) > 0 {
			s.views[len(s.views)-1].endpoints = was.endpoints
		}
	}
}

func (s *service) view(sel Selection) view {
	if i := slices.IndexFunc(s.views, func(v view) bool { return v.Selection == sel }); i >= 0 {
		return s.views[i]
	}
	v := view{Selection: sel, idled: s.isIdled()}
	if v.idled {
		v.endpoints = s.idledEndpoints(sel)
	} else {
		v.endpoints = s.podEndpoints(sel)
	}
	v.endpoints = sortEndpoints(v.endpoints)
	// Leaving out the empty ones bounds the views by the service's real ports.
	if len(v.endpoints) > 0 {
		s.views = append(s.views, v)
	}
	return v
}

func (s *service) isIdled() bool {
	if s.info == nil || !s.info.idled || len(s.sources()) == 0 {
		return false
	}
	for _, slice := range s.sources() {
		if slices.ContainsFunc(slice.addresses, func(a address) bool { return !a.terminating }) {
			return false
		}
	}
	return true
}

func (s *service) idledEndpoints(sel Selection) (endpoints []table.Endpoint) {
	if !s.info.clusterIP.IsValid() {
		return nil
	}
	for _, p := range s.info.ports {
		// A route names the pod's port, which only targetPort leads back from.
		if sel.selects(p.port) || !sel.ByName && p.target == sel.Port {
			endpoints = append(endpoints, s.endpoint(address{ip: s.info.clusterIP, place: placeOf(nil, nil)}, p.port, sel))
		}
	}
	return endpoints
}

func (s *service) podEndpoints(sel Selection) (endpoints []table.Endpoint) {
	selects := sel.selects
	if sel.ByServiceNumber && s.info != nil {
		for _, own := range s.info.ports {
			if strconv.Itoa(int(own.number)) == sel.Port {
				selects = func(p port) bool { return p.name == own.name }
			}
		}
	}
	for _, slice := range s.sources() {
		for _, p := range slice.ports {
			if !selects(p) {
				continue
			}
			endpoints = slices.Grow(endpoints, len(slice.addresses))
			for _, a := range slice.addresses {
				endpoints = append(endpoints, s.endpoint(a, p, sel))
			}
		}
	}
	return endpoints
}

func (s *service) endpoint(a address, p port, sel Selection) table.Endpoint {
	kind, colon := "ept", ""
	if a.pod != "" {
		kind, colon = "pod", ":"
	}
	return table.Endpoint{
		ID:          kind + colon + a.pod + ":" + s.id.Name + ":" + p.name + ":" + a.ip.String() + ":" + strconv.Itoa(int(p.number)),
		Pod:         a.pod,
		Zone:        a.place.Value().zone,
		Node:        a.place.Value().node,
		Addr:        netip.AddrPortFrom(a.ip.Unmap(), p.number),
		H2C:         sel.H2C || p.h2c && sel.Clear,
		Terminating: a.terminating,
	}
}

// sortEndpoints sorts in place and drops duplicates. A pod that is moving from
// one slice to another is in both for a while; if either calls it ready, it is.
func sortEndpoints(endpoints []table.Endpoint) []table.Endpoint {
	slices.SortStableFunc(endpoints, func(a, b table.Endpoint) int {
		switch order := cmp.Compare(a.ID, b.ID); {
		case order != 0 || a.Terminating == b.Terminating:
			return order
		case a.Terminating:
			return 1
		}
		return -1
	})
	return slices.CompactFunc(endpoints, func(a, b table.Endpoint) bool { return a.ID == b.ID })
}
