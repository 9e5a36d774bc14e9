package audit

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// Identity is who the router's pods are to a cluster.
type Identity struct {
	Namespace, ServiceAccount string
	Labels                    map[string]string
	HostNetwork               bool
}

// hostNamespace is the namespace that OpenShift's network takes traffic from
// the host network to come from.
const hostNamespace = "openshift-host-network"

// home returns the namespace that the router's traffic comes from.
func (id Identity) home() string {
	if id.HostNetwork {
		return hostNamespace
	}
	return id.Namespace
}

// usualLabels stand in for those of a namespace that was not read.
var usualLabels = map[string]map[string]string{
	"openshift-ingress": {"policy-group.network.openshift.io/ingress": "", "network.openshift.io/policy-group": "ingress", "name": "openshift-ingress"},
	hostNamespace:       {"policy-group.network.openshift.io/host-network": ""},
}

type policy struct {
	*networkingv1.NetworkPolicy
	origin object.Origin
}

func (in *Input) addPolicy(p policy) {
	if in.policies == nil {
		in.policies = map[string][]policy{}
	}
	if len(p.Spec.PolicyTypes) == 0 || slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
		in.policies[p.Namespace] = append(in.policies[p.Namespace], p)
	}
}

// known is a set of labels. Unless it is complete, there may be more.
type known struct {
	labels   labels.Set
	complete bool
}

// match reports whether a selector is sure to match, and whether it may.
func (k known) match(selector *metav1.LabelSelector) (sure, may bool) {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return false, true
	}
	requirements, _ := parsed.Requirements()
	sure = true
	for _, r := range requirements {
		if !k.complete && !k.labels.Has(r.Key()) {
			sure = false
		} else if !r.Matches(k.labels) {
			return false, false
		}
	}
	return sure, true
}

// destination is a pod, and the port on it.
type destination struct {
	known
	// port is zero if it is not known.
	port int32
}

// checkPolicies reports the services whose pods are sure to refuse the router.
// What cannot be told, such as whether an ipBlock holds it, counts as allowed.
func (a *auditor) checkPolicies(s subject) {
	for _, service := range s.backend.Services {
		policies := a.policies[s.serviceID(service).Namespace]
		if len(policies) == 0 {
			continue
		}
		for _, d := range a.destinations(s, service) {
			var names []string
			for _, p := range a.blockers(policies, d) {
				if names = append(names, p.Name); p.origin.File != "" {
					names[len(names)-1] += " (" + p.origin.String() + ")"
				}
			}
			if names == nil {
				continue
			}
			// Files may hold only some of a namespace's policies.
			severity, from := Warning, "from "+a.Router.Namespace
			if a.live {
				severity = Error
			}
			if a.Router.HostNetwork {
				from = "from the host network"
			}
			a.find(s, severity, "NetworkPolicyBlocks", "spec.to", "pods of Service %q accept no connection from this router, coming %s: see NetworkPolicy %s",
				service.Name, from, strings.Join(names, ", "))
			break
		}
	}
}

func (a *auditor) destinations(s subject, service table.Service) (all []destination) {
	selected := known{labels: a.selectors[s.serviceID(service)]}
	for _, e := range service.Endpoints {
		d := destination{known: selected}
		if !service.Idled {
			d.port = int32(e.Addr.Port())
		}
		if pod, ok := a.pods[table.ID{Namespace: s.serviceID(service).Namespace, Name: e.Pod}]; ok {
			d.known = known{pod, true}
		} else if e.Pod == "" && len(selected.labels) == 0 {
			continue // Policies apply to pods only.
		}
		all = append(all, d)
	}
	if len(service.Endpoints) == 0 && len(selected.labels) > 0 {
		all = append(all, destination{known: selected})
	}
	return all
}

// blockers returns the policies that isolate d, unless one may let the router in.
func (a *auditor) blockers(policies []policy, d destination) (isolating []policy) {
	for _, p := range policies {
		sure, may := d.match(&p.Spec.PodSelector)
		if may && slices.ContainsFunc(p.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
			return mayReach(rule.Ports, d.port) && a.mayBeAmong(rule.From, p.Namespace)
		}) {
			return nil
		}
		if sure {
			isolating = append(isolating, p)
		}
	}
	return isolating
}

func mayReach(ports []networkingv1.NetworkPolicyPort, port int32) bool {
	return len(ports) == 0 || slices.ContainsFunc(ports, func(p networkingv1.NetworkPolicyPort) bool {
		switch {
		case p.Protocol != nil && *p.Protocol != corev1.ProtocolTCP:
			return false
		case p.Port == nil || p.Port.StrVal != "" || port == 0:
			return true
		}
		return port == p.Port.IntVal || p.EndPort != nil && p.Port.IntVal <= port && port <= *p.EndPort
	})
}

// mayBeAmong reports whether the router may be one of the peers of a policy in
// the given namespace.
func (a *auditor) mayBeAmong(peers []networkingv1.NetworkPolicyPeer, namespace string) bool {
	home, homeLabels, pod := a.Router.home(), a.homeLabels, known{a.Router.Labels, true}
	if a.Router.HostNetwork {
		pod.labels = nil
	}
	if homeLabels == nil {
		homeLabels = map[string]string{corev1.LabelMetadataName: home}
		maps.Copy(homeLabels, usualLabels[home])
	}
	return len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		inNamespace, isPod := home == namespace, true
		if peer.NamespaceSelector != nil {
			_, inNamespace = known{homeLabels, true}.match(peer.NamespaceSelector)
		}
		if peer.PodSelector != nil {
			_, isPod = pod.match(peer.PodSelector)
		}
		return peer.IPBlock != nil || inNamespace && isPod
	})
}
