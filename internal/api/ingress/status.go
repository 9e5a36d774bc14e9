package ingress

import (
	"cmp"
	"net/netip"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/compile/status"
	"github.com/zonerouter/zonerouter/internal/source/object"
)

// Addresses says what goes into the status of Ingresses. The first that has any counts.
type Addresses struct {
	Given []string
	// Service is the one in front of the routers.
	Service  object.Key
	Hostname string
}

// ingressStatus omits nothing, so that a patch can empty it.
type ingressStatus struct {
	LoadBalancer struct {
		Ingress []networkingv1.IngressLoadBalancerIngress `json:"ingress"`
	} `json:"loadBalancer"`
}

type statusWriter struct {
	*status.Patcher[ingressStatus]
	from Addresses
	// own is sorted, so that all replicas write the same.
	own atomic.Pointer[[]networkingv1.IngressLoadBalancerIngress]
}

// NewStatusWriter returns the writer of the addresses in Ingresses.
func NewStatusWriter(client status.Client, from Addresses, log *zap.Logger) status.Writer {
	w := &statusWriter{from: from}
	w.Patcher = status.New(status.Config[ingressStatus]{Kind: Kind, Client: client, Log: log, Merge: w.merge, Read: func(o object.Object) (s ingressStatus) {
		s.LoadBalancer.Ingress = o.(*networkingv1.Ingress).Status.LoadBalancer.Ingress
		return s
	}})
	w.locate(nil)
	return w
}

func (w *statusWriter) Seen(e *object.Event) {
	if w.Patcher.Seen(e); e.Key == w.from.Service {
		w.locate(e.Service)
	}
}

// locate works out the addresses, given the Service or nil.
func (w *statusWriter) locate(service *corev1.Service) {
	names := slices.Clone(w.from.Given)
	if len(names) == 0 && service != nil {
		names = slices.Clone(service.Spec.ExternalIPs)
		for _, in := range service.Status.LoadBalancer.Ingress {
			names = append(names, cmp.Or(in.IP, in.Hostname))
		}
	}
	switch {
	case len(names) > 0:
	case w.from.Hostname != "":
		names = []string{w.from.Hostname}
	case service != nil && service.Spec.Type != corev1.ServiceTypeLoadBalancer && service.Spec.ClusterIP != corev1.ClusterIPNone:
		names = slices.Clone(service.Spec.ClusterIPs)
	}
	slices.Sort(names)
	var own []networkingv1.IngressLoadBalancerIngress
	for _, name := range slices.Compact(names) {
		if _, err := netip.ParseAddr(name); err == nil {
			own = append(own, networkingv1.IngressLoadBalancerIngress{IP: name})
		} else if name != "" {
			own = append(own, networkingv1.IngressLoadBalancerIngress{Hostname: name})
		}
	}
	if was := w.own.Swap(&own); was != nil && !sameAddresses(*was, own) {
		w.Refresh()
	}
}

func sameAddresses(a, b []networkingv1.IngressLoadBalancerIngress) bool {
	return slices.EqualFunc(a, b, func(a, b networkingv1.IngressLoadBalancerIngress) bool {
		return a.IP == b.IP && a.Hostname == b.Hostname
	})
}

// merge takes away only the router's own addresses. Those of a closed Ingress stay,
// or a passing fault would take its hosts out of DNS.
func (w *statusWriter) merge(v *compile.Verdict, current ingressStatus) ingressStatus {
	switch own := *w.own.Load(); {
	case len(own) == 0 || v != nil && v.Status != nil:
	case v != nil && v.Admitted:
		current.LoadBalancer.Ingress = own
	case sameAddresses(current.LoadBalancer.Ingress, own):
		current.LoadBalancer.Ingress = nil
	}
	return current
}
