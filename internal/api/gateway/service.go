package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// services keeps a Service in front of each Gateway. It is in the Gateway's
// namespace, whose quota pays for it, and goes with the Gateway, which owns it. A
// selector cannot reach the routers from there, so it gets a copy of their endpoints.
//
// Every router does this. They read before they write, write only what differs, and
// only to the version that they have read, so that one write settles it for all.
type services struct {
	cfg *ReporterConfig
	// changed is woken when an exposure has.
	changed chan<- struct{}

	mu      sync.Mutex
	wanted  map[table.ID]*parentStatus
	exposed map[table.ID]exposure
	// owners leads from the name of a Service, which its slices' names start with, to its Gateway.
	owners map[table.ID]table.ID
	// classes has each Gateway's, and left the UID of the Gateway for each Service of a class that it had before.
	classes map[table.ID]string
	left    map[table.ID]types.UID
	// queue has Gateways, and the Services that they have left.
	queue workqueue.TypedDelayingInterface[table.ID]
}

// exposure is how far a Gateway's Service has got.
type exposure struct {
	addresses []v1.GatewayStatusAddress
	ports     []uint16
	waiting   verdict.Refusal
}

const (
	fieldManager = "zonerouter"
	// appliedAnnotation holds a digest of what the router last wrote.
	appliedAnnotation = "zonerouter.io/applied"
	// serviceRetry and serviceResync are how soon a Service is looked at again after a failure, and anyway.
	serviceRetry, serviceResync = 10 * time.Second, 5 * time.Minute
	// serviceSpread keeps the routers from all writing at the same moment.
	serviceSpread = 200 * time.Millisecond
)

// serviceName follows the API's convention where that gives a valid name.
func serviceName(gateway, class string) string {
	name := gateway + "-" + class
	if len(validation.IsDNS1035Label(name)) > 0 {
		return fmt.Sprintf("gateway-%016x", xxhash.Sum64String(name))
	}
	return name
}

func (g *parent) serviceName() string { return serviceName(g.id.Name, g.front.class) }

// want replaces the Gateways, and returns what is known of their Services.
func (s *services) want(gateways map[table.ID]*parentStatus) map[table.ID]exposure {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.wanted
	s.wanted, s.owners = gateways, map[table.ID]table.ID{}
	maps.DeleteFunc(s.exposed, func(id table.ID, _ exposure) bool { return gateways[id] == nil || gateways[id].uid != before[id].uid })
	for id, g := range gateways {
		s.owners[table.ID{Namespace: id.Namespace, Name: g.serviceName()}] = id
		if _, known := s.exposed[id]; !known {
			s.exposed[id] = exposure{waiting: gatewayPending}
		}
		if before[id] != g {
			s.enqueue(id)
		}
	}
	return maps.Clone(s.exposed)
}

func (s *services) enqueue(id table.ID) {
	if s.queue != nil {
		s.queue.AddAfter(id, rand.N(serviceSpread))
	}
}

func (s *services) seen(e *object.Event) {
	if e.Key.Kind == gatewayKind {
		s.noteClass(e)
	}
	if e.Key.Kind != object.Service && e.Key.Kind != object.EndpointSlice {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	service := table.ID{Namespace: e.Key.Namespace, Name: e.Key.Name}
	if e.Key.Kind == object.EndpointSlice {
		service.Name = strings.TrimSuffix(strings.TrimSuffix(service.Name, "-ipv4"), "-ipv6")
	}
	if id, ours := s.owners[service]; ours {
		s.enqueue(id)
	} else if e.Key.Kind == object.EndpointSlice && e.Key.Namespace == s.cfg.Ledger.Namespace && s.cfg.behindServices() {
		for id := range s.wanted {
			s.enqueue(id)
		}
	}
}

func (s *services) run(ctx context.Context) {
	queue := workqueue.NewTypedDelayingQueue[table.ID]()
	defer context.AfterFunc(ctx, queue.ShutDown)()
	s.mu.Lock()
	s.queue = queue
	for id := range s.wanted {
		s.enqueue(id)
	}
	for id := range s.left {
		s.enqueue(id)
	}
	s.mu.Unlock()
	for id, stopped := queue.Get(); !stopped; id, stopped = queue.Get() {
		work := s.sync
		if id.Kind != string(gatewayKind) {
			work = s.withdraw
		}
		if again := work(ctx, id); again > 0 {
			queue.AddAfter(id, again)
		}
		queue.Done(id)
	}
}

// sync returns how soon the Gateway should be looked at again, or zero.
func (s *services) sync(ctx context.Context, id table.ID) time.Duration {
	s.mu.Lock()
	g := s.wanted[id]
	s.mu.Unlock()
	if g == nil || ctx.Err() != nil {
		return 0
	}
	now, err := s.expose(ctx, g)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, errBehind) || ctx.Err() != nil {
		return time.Second
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before, again := s.exposed[id], serviceResync
	if err != nil {
		s.cfg.Log.Warn("cannot set up a Gateway's Service; trying again", zap.Stringer("gateway", id), zap.Error(err))
		// A Service that works goes on working while the API server is away.
		if now, again = before, serviceRetry; before.waiting.Reason != "" {
			now.waiting = refuse(v1.GatewayReasonNoResources, "its Service cannot be set up: %v", err)
		}
	}
	if current := s.wanted[id]; current != nil && current.uid == g.uid && !reflect.DeepEqual(now, before) {
		s.exposed[id] = now
		pause.Wake(s.changed)
	}
	return again
}

var (
	errNoRouters = errors.New("the router needs ROUTER_SERVICE_NAMESPACE and POD_NAME, or --gateway-addresses")
	errBehind    = errors.New("this router has yet to catch up")
)

func (s *services) expose(ctx context.Context, g *parentStatus) (exposure, error) {
	behind := s.cfg.behindServices()
	switch {
	// No EndpointSlice may have a loopback address.
	case len(g.openings) == 0 || !behind && slices.ContainsFunc(g.front.addresses, netip.Addr.IsLoopback):
		return exposure{waiting: gatewayPending}, nil
	case behind && (s.cfg.Ledger.Namespace == "" || s.cfg.Pod == ""):
		return exposure{}, errNoRouters
	case slices.ContainsFunc(g.openings, func(o opening) bool { return o.target == 0 }):
		return exposure{}, cmp.Or(s.updateLedger(ctx), errBehind)
	}
	endpoints, err := s.endpointsOf(ctx, g)
	if err != nil {
		return exposure{}, err
	}
	wanted, found := s.serviceOf(g), new(corev1.Service)
	err = s.apply(ctx, g, servicesIn(g.id.Namespace), wanted, found, func() bool {
		return found.Spec.Selector == nil && slices.EqualFunc(found.Spec.Ports, wanted.Spec.Ports, func(a, b corev1.ServicePort) bool {
			return a.Name == b.Name && a.Port == b.Port && a.TargetPort == b.TargetPort
		})
	})
	if err != nil {
		return exposure{}, err
	}
	for _, family := range []discoveryv1.AddressType{discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6} {
		if len(endpoints[family]) == 0 && !slices.Contains(found.Spec.IPFamilies, corev1.IPFamily(family)) {
			continue
		}
		slice, there := sliceOf(g, family, endpoints[family]), new(discoveryv1.EndpointSlice)
		err := s.apply(ctx, g, slicesIn(g.id.Namespace), slice, there, func() bool {
			return len(there.Endpoints) == len(slice.Endpoints) && len(there.Ports) == len(slice.Ports)
		})
		if err != nil {
			return exposure{}, err
		}
	}
	return exposureOf(g, found), nil
}

func servicesIn(namespace string) string { return "/api/v1/namespaces/" + namespace + "/services/" }

func slicesIn(namespace string) string {
	return "/apis/discovery.k8s.io/v1/namespaces/" + namespace + "/endpointslices/"
}

// generationAnnotation keeps a router that lags from putting back what an older version of the Gateway called for.
const generationAnnotation = "zonerouter.io/gateway-generation"

// apply reads an object into found, and first makes it as wanted unless it is so.
func (s *services) apply(ctx context.Context, g *parentStatus, folder string, wanted, found metav1.Object, intact func() bool) error {
	path := folder + wanted.GetName()
	body, err := json.Marshal(wanted)
	if err != nil {
		return err
	}
	digest := strconv.FormatUint(xxhash.Sum64(body), 16)
	err = s.cfg.Client.Get(ctx, path, found)
	written, _ := strconv.ParseInt(found.GetAnnotations()[generationAnnotation], 10, 64)
	switch owner := metav1.GetControllerOf(found); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case owner == nil || string(owner.UID) != g.uid:
		return fmt.Errorf("%s exists, and is not this Gateway's", wanted.GetName())
	case found.GetAnnotations()[appliedAnnotation] == digest && intact():
		return nil
	case written > g.generation:
		return errBehind
	}
	wanted.GetAnnotations()[appliedAnnotation] = digest
	wanted.SetResourceVersion(found.GetResourceVersion())
	if body, err = json.Marshal(wanted); err != nil {
		return err
	}
	if err := s.cfg.Client.Write(ctx, http.MethodPatch, path+"?force=true&fieldManager="+fieldManager, string(types.ApplyYAMLPatchType), body); err != nil {
		return err
	}
	return s.cfg.Client.Get(ctx, path, found)
}

func metadataOf(g *parentStatus, name string) metav1.ObjectMeta {
	m := metav1.ObjectMeta{
		Name: name, Namespace: g.id.Namespace, Labels: map[string]string{}, Annotations: map[string]string{},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: v1.GroupVersion.String(), Kind: g.id.Kind, Name: g.id.Name, UID: types.UID(g.uid), Controller: new(true)}},
	}
	for key, value := range g.front.infrastructure.Labels {
		m.Labels[string(key)] = string(value)
	}
	for key, value := range g.front.infrastructure.Annotations {
		m.Annotations[string(key)] = string(value)
	}
	if m.Annotations[generationAnnotation] = strconv.FormatInt(g.generation, 10); len(validation.IsValidLabelValue(g.id.Name)) == 0 {
		m.Labels[v1.GatewayNameLabelKey] = g.id.Name
	}
	return m
}

func portName(o opening) string { return "port-" + strconv.Itoa(int(o.port)) }

func (s *services) serviceOf(g *parentStatus) *corev1.Service {
	service := &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: string(object.Service)}, ObjectMeta: metadataOf(g, g.serviceName()),
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP},
	}
	spec := &service.Spec
	for _, o := range g.openings {
		spec.Ports = append(spec.Ports, corev1.ServicePort{Name: portName(o), Protocol: corev1.ProtocolTCP, Port: int32(o.port), TargetPort: intstr.FromInt32(int32(o.target))})
	}
	slices.SortFunc(spec.Ports, func(a, b corev1.ServicePort) int { return cmp.Compare(a.Port, b.Port) })
	if !s.cfg.behindServices() {
		return service
	}
	// Without a selector, a Service would otherwise require both families.
	spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	if spec.Type = s.cfg.ServiceType; spec.Type != corev1.ServiceTypeClusterIP {
		spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal // keeps the client's address, and its zone
	}
	// Never externalIPs, by which a tenant could take any address's traffic.
	if spec.Type == corev1.ServiceTypeLoadBalancer && len(g.front.addresses) > 0 {
		spec.LoadBalancerIP = g.front.addresses[0].String()
	}
	return service
}

// endpointsOf returns what is behind a Gateway's Service: its own addresses, or else the routers.
func (s *services) endpointsOf(ctx context.Context, g *parentStatus) (map[discoveryv1.AddressType][]discoveryv1.Endpoint, error) {
	all := map[discoveryv1.AddressType][]discoveryv1.Endpoint{}
	if !s.cfg.behindServices() {
		for _, ip := range g.front.addresses {
			family := discoveryv1.AddressTypeIPv6
			if ip.Is4() {
				family = discoveryv1.AddressTypeIPv4
			}
			all[family] = append(all[family], discoveryv1.Endpoint{Addresses: []string{ip.String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}})
		}
		return all, nil
	}
	routers, err := s.routers(ctx)
	if err != nil {
		return nil, err
	}
	for _, slice := range routers {
		for _, e := range slice.Endpoints {
			// That Service may publish pods that are not ready.
			c := e.Conditions
			c.Ready = new(ptr.Deref(cmp.Or(c.Serving, c.Ready), true) && !ptr.Deref(c.Terminating, false))
			all[slice.AddressType] = append(all[slice.AddressType], discoveryv1.Endpoint{Addresses: e.Addresses, Conditions: c, NodeName: e.NodeName, Zone: e.Zone})
		}
	}
	for _, endpoints := range all {
		slices.SortStableFunc(endpoints, func(a, b discoveryv1.Endpoint) int { return slices.Compare(a.Addresses, b.Addresses) })
	}
	return all, nil
}

// routers returns the slices of the largest Service that lists this router's pod.
func (s *services) routers(ctx context.Context) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	if err := s.cfg.Client.Get(ctx, "/apis/discovery.k8s.io/v1/namespaces/"+s.cfg.Ledger.Namespace+"/endpointslices", &list); err != nil {
		return nil, err
	}
	sizes, listing := map[string]int{}, []string(nil)
	for _, slice := range list.Items {
		service := slice.Labels[discoveryv1.LabelServiceName]
		sizes[service] += len(slice.Endpoints)
		if slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.TargetRef != nil && e.TargetRef.Name == s.cfg.Pod }) {
			listing = append(listing, service)
		}
	}
	if listing == nil {
		return nil, errors.New("no Service in the routers' namespace lists this router's pod")
	}
	largest := slices.MaxFunc(listing, func(a, b string) int { return cmp.Or(sizes[a]-sizes[b], cmp.Compare(a, b)) })
	return slices.DeleteFunc(list.Items, func(slice discoveryv1.EndpointSlice) bool {
		return slice.Labels[discoveryv1.LabelServiceName] != largest
	}), nil
}

// maxEndpoints is Kubernetes' limit for one slice.
const maxEndpoints = 1000

func sliceOf(g *parentStatus, family discoveryv1.AddressType, endpoints []discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
	service := g.serviceName()
	slice := &discoveryv1.EndpointSlice{
		TypeMeta:   metav1.TypeMeta{APIVersion: discoveryv1.SchemeGroupVersion.String(), Kind: string(object.EndpointSlice)},
		ObjectMeta: metadataOf(g, service+"-ipv"+string(family[len("IPv"):])), AddressType: family, Endpoints: endpoints[:min(len(endpoints), maxEndpoints)],
	}
	slice.Labels[discoveryv1.LabelServiceName], slice.Labels[discoveryv1.LabelManagedBy] = service, "zonerouter.io"
	for _, o := range g.openings {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: new(portName(o)), Protocol: ptr.To(corev1.ProtocolTCP), Port: new(int32(o.target))})
	}
	return slice
}

// maxAddresses is the CRD's limit.
const maxAddresses = 16

func exposureOf(g *parentStatus, service *corev1.Service) (e exposure) {
	ips := service.Spec.ClusterIPs
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		ips = nil
	}
	for _, in := range service.Status.LoadBalancer.Ingress {
		if ips = append(ips, in.IP); in.Hostname != "" {
			e.addresses = append(e.addresses, v1.GatewayStatusAddress{Type: new(v1.HostnameAddressType), Value: in.Hostname})
		}
	}
	for _, text := range ips {
		if ip, err := netip.ParseAddr(text); err == nil {
			e.addresses = append(e.addresses, ipAddress(ip))
		}
	}
	e.addresses = e.addresses[:min(len(e.addresses), maxAddresses)]
	switch asked := g.front.addresses; {
	case len(e.addresses) == 0:
		e.waiting = refuse(v1.GatewayReasonAddressNotAssigned, "the Service %s has no address yet", service.Name)
	case len(asked) > 0 && !slices.Contains(ips, asked[0].String()):
		e.waiting = refuse(v1.GatewayReasonAddressNotUsable, "the Service %s has not been given the address %s", service.Name, asked[0])
	}
	for _, o := range g.openings {
		e.ports = append(e.ports, o.port)
	}
	return e
}
