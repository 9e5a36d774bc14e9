package kube

import (
	"hash/maphash"

	routev1 "github.com/openshift/api/route/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// storedRoute is the latest version of a Route. It is kept for status updates,
// which must send the whole object, and for when its namespace joins the shard.
type storedRoute struct {
	// encoded is protobuf, a fraction of the size of the Go value.
	encoded []byte
	// digest covers all but the status and the version.
	digest uint64
	// using is the Secret of the version that the compiler has. awaiting is the
	// Secret of this version, if that is held back until the Secret is read.
	using, awaiting *secretWatch
}

// withheld, as its key, marks a copy of a Route that lacks spec.tls.
const withheld = "withheld"

func encode(route *routev1.Route) []byte {
	data, err := route.Marshal()
	utilruntime.Must(err)
	return data
}

func (r *storedRoute) decode() *routev1.Route {
	route := &routev1.Route{}
	utilruntime.Must(route.Unmarshal(r.encoded)) // These are our own bytes.
	return route
}

// Route returns a copy of the latest version of a Route, or nil. It may lack
// spec.tls, which [Client.UpdateStatus] then fetches.
func (s *Source) Route(id table.ID) *routev1.Route {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.routes[id.Namespace][id.Name]; r != nil {
		return r.decode()
	}
	return nil
}

// receiveRoute takes a new version of a route, or nil when it is deleted.
func (s *Source) receiveRoute(id table.ID, route *routev1.Route) {
	inNamespace := s.routes[id.Namespace]
	r := inNamespace[id.Name]
	if route == nil || !s.cfg.Admission.Selects(route) {
		if r != nil {
			s.pass(id, r, nil)
			if delete(inNamespace, id.Name); len(inNamespace) == 0 {
				delete(s.routes, id.Namespace)
			}
		}
		return
	}
	if inNamespace == nil {
		inNamespace = map[string]*storedRoute{}
		s.routes[id.Namespace] = inNamespace
	}
	if r == nil {
		r = &storedRoute{}
		inNamespace[id.Name] = r
	}
	// The API server keeps its managed fields when an update leaves them out.
	route.ManagedFields = nil
	bare, kept := *route, *route
	bare.ResourceVersion, bare.Status = "", routev1.RouteStatus{}
	before := r.digest
	r.digest = maphash.Bytes(seed, encode(&bare))
	// Unless the compiler may need it again, a certificate is not worth keeping for a rare write.
	if tls := route.Spec.TLS; tls != nil && tls.Key != "" && s.cfg.Admission.SecretName(route) == "" && !s.cfg.Admission.Shard.FiltersNamespaces() {
		kept.Spec.TLS = &routev1.TLSConfig{Key: withheld}
	}
	r.encoded = encode(&kept)

	if _, selected := s.namespaces[id.Namespace]; selected || !s.cfg.Admission.Shard.FiltersNamespaces() {
		if r.digest != before {
			s.pass(id, r, route)
		}
		if s.routeSeen != nil {
			s.routeSeen(route)
		}
	}
}

// receiveNamespace passes on or takes back the routes of a namespace. The
// compiler would filter them itself, but only after their Secrets were watched.
// Namespaces may be watched for another API's sake, and then mean nothing here.
func (s *Source) receiveNamespace(name string, selected bool) {
	if _, was := s.namespaces[name]; was == selected || !s.cfg.Admission.Shard.FiltersNamespaces() {
		return
	}
	if selected {
		s.namespaces[name] = struct{}{}
	} else {
		delete(s.namespaces, name)
	}
	for routeName, r := range s.routes[name] {
		var route *routev1.Route
		if selected {
			route = r.decode()
		}
		s.pass(table.ID{Namespace: name, Name: routeName}, r, route)
	}
}

// pass gives the compiler a route, or its deletion if that is nil.
//
// A route that names a Secret which has not been read yet is held back until it
// has. The compiler would refuse it meanwhile, and so take a route out of
// service for moving from one good certificate to another.
func (s *Source) pass(id table.ID, r *storedRoute, route *routev1.Route) {
	var needed *secretWatch
	if route != nil {
		needed = s.holdSecret(table.ID{Namespace: id.Namespace, Name: s.cfg.Admission.SecretName(route)})
	}
	if r.awaiting != nil {
		delete(r.awaiting.waiting, id.Name)
		s.releaseSecret(r.awaiting)
		r.awaiting = nil
	}
	if needed != nil && !needed.answered {
		r.awaiting, needed.waiting[id.Name] = needed, r
		return
	}
	key := object.Key{Kind: object.Route, Namespace: id.Namespace, Name: id.Name}
	s.batch = append(s.batch, object.Event{Key: key, Deleted: route == nil, Route: route})
	s.releaseSecret(r.using)
	r.using = needed
}
