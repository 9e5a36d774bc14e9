package gateway

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

// The kinds of Gateway API that the router reads.
var (
	classKind   = register(&v1.GatewayClass{}, &v1.GatewayClassList{}, "GatewayClass", "gatewayclasses", "v1beta1")
	gatewayKind = register(&v1.Gateway{}, &v1.GatewayList{}, "Gateway", "gateways", "v1beta1")
	setKind     = register(&v1.ListenerSet{}, &v1.ListenerSetList{}, "ListenerSet", "listenersets")
	httpKind    = register(&v1.HTTPRoute{}, &v1.HTTPRouteList{}, "HTTPRoute", "httproutes", "v1beta1")
	grpcKind    = register(&v1.GRPCRoute{}, &v1.GRPCRouteList{}, "GRPCRoute", "grpcroutes")
	tlsKind     = register(&v1.TLSRoute{}, &v1.TLSRouteList{}, "TLSRoute", "tlsroutes", "v1alpha3", "v1alpha2")
	tcpKind     = register(&v1.TCPRoute{}, &v1.TCPRouteList{}, "TCPRoute", "tcproutes", "v1alpha2")
	grantKind   = register(&v1.ReferenceGrant{}, &v1.ReferenceGrantList{}, "ReferenceGrant", "referencegrants", "v1beta1")
	policyKind  = register(&v1.BackendTLSPolicy{}, &v1.BackendTLSPolicyList{}, "BackendTLSPolicy", "backendtlspolicies", "v1alpha3")

	routeKinds = []object.Kind{httpKind, grpcKind, tlsKind, tcpKind}
)

func register(empty object.Object, list runtime.Object, kind object.Kind, plural string, older ...string) object.Kind {
	return object.Register(object.Type{
		Kind: kind, Group: v1.GroupName, Plural: plural, Versions: append([]string{"v1"}, older...), ClusterScoped: kind == "GatewayClass",
		Empty: empty, EmptyList: list, Complete: review,
	})
}

// review finds in an object from a file what the CRDs would refuse, and lowering
// does not look for. Defaults are filled in where a field is read.
func review(o object.Object, r object.Review) {
	switch o := o.(type) {
	case *v1.Gateway:
		if o.Spec.GatewayClassName == "" {
			r.Refuse("spec.gatewayClassName", "is required")
		}
		reviewListeners(o.Spec.Listeners, r)
	case *v1.ListenerSet:
		reviewListeners(listenersOf(o), r)
	case *v1.HTTPRoute:
		reviewHostnames(o.Spec.Hostnames, r)
	case *v1.GRPCRoute:
		reviewHostnames(o.Spec.Hostnames, r)
	case *v1.TLSRoute:
		reviewHostnames(o.Spec.Hostnames, r)
	case *v1.BackendTLSPolicy:
		// Without a name, any certificate of the CA would pass. The policy stays, and fails its requests.
		if !isPreciseHost(string(o.Spec.Validation.Hostname)) {
			r.Warn("spec.validation.hostname", "must be a host name in lower case")
		}
	}
}

func reviewListeners(listeners []v1.Listener, r object.Review) {
	if len(listeners) == 0 {
		r.Refuse("spec.listeners", "needs at least one listener")
	}
	names := map[v1.SectionName]bool{}
	for i, l := range listeners {
		field := fmt.Sprintf("spec.listeners[%d]", i)
		switch {
		case !isPreciseHost(string(l.Name)) || names[l.Name]:
			r.Refuse(field+".name", "must be a name in lower case that no other listener has")
		case l.Port < 1 || l.Port > 65535:
			r.Refuse(field+".port", "must be from 1 to 65535")
		case l.Hostname != nil && !isHost(string(*l.Hostname)):
			r.Refuse(field+".hostname", notAHost)
		}
		names[l.Name] = true
	}
}

const notAHost = "must be a host name in lower case, which may start with *."

func reviewHostnames(hosts []v1.Hostname, r object.Review) {
	for i, host := range hosts {
		if !isHost(string(host)) {
			r.Refuse(fmt.Sprintf("spec.hostnames[%d]", i), notAHost)
		}
	}
}

func isHost(host string) bool { return isPreciseHost(strings.TrimPrefix(host, "*.")) }

func isPreciseHost(host string) bool { return len(validation.IsDNS1123Subdomain(host)) == 0 }

func listenersOf(set *v1.ListenerSet) []v1.Listener {
	listeners := make([]v1.Listener, len(set.Spec.Listeners))
	for i, entry := range set.Spec.Listeners {
		listeners[i] = v1.Listener(entry)
	}
	return listeners
}
