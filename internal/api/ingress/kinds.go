package ingress

import (
	"fmt"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

// The kinds of this API.
var (
	Kind = object.Register(object.Type{
		Kind: "Ingress", Group: networkingv1.GroupName, Plural: "ingresses", Versions: []string{"v1"}, Complete: complete,
		Empty: &networkingv1.Ingress{}, EmptyList: &networkingv1.IngressList{},
	})
	classKind = object.Register(object.Type{
		Kind: "IngressClass", Group: networkingv1.GroupName, Plural: "ingressclasses", Versions: []string{"v1"}, ClusterScoped: true,
		Empty: &networkingv1.IngressClass{}, EmptyList: &networkingv1.IngressClassList{},
	})
)

// complete refuses what an API server would.
func complete(o object.Object, r object.Review) {
	spec := &o.(*networkingv1.Ingress).Spec
	if spec.DefaultBackend != nil {
		checkBackend(r, "spec.defaultBackend", spec.DefaultBackend)
	} else if len(spec.Rules) == 0 {
		r.Refuse("spec", "rules or a defaultBackend are required")
	}
	for i, rule := range spec.Rules {
		if rule.Host != "" && len(validation.IsDNS1123Subdomain(strings.TrimPrefix(rule.Host, "*."))) > 0 {
			r.Refuse(fmt.Sprintf("spec.rules[%d].host", i), "%.80q is not a DNS name in lower case, with or without *. before it", rule.Host)
		}
		if rule.HTTP == nil {
			continue
		}
		for j, path := range rule.HTTP.Paths {
			field := fmt.Sprintf("spec.rules[%d].http.paths[%d]", i, j)
			switch kind := ptr.Deref(path.PathType, ""); {
			case kind != networkingv1.PathTypeExact && kind != networkingv1.PathTypePrefix && kind != networkingv1.PathTypeImplementationSpecific:
				r.Refuse(field+".pathType", "expected Prefix, Exact or ImplementationSpecific")
			case !strings.HasPrefix(path.Path, "/") && (path.Path != "" || kind != networkingv1.PathTypeImplementationSpecific):
				r.Refuse(field+".path", "%.60q must start with /", path.Path)
			}
			checkBackend(r, field+".backend", &path.Backend)
		}
	}
}

func checkBackend(r object.Review, field string, b *networkingv1.IngressBackend) {
	switch s := b.Service; {
	case s == nil && b.Resource == nil:
		r.Refuse(field, "a service is required")
	case s == nil:
	case len(validation.IsDNS1123Label(s.Name)) > 0:
		r.Refuse(field+".service.name", "%.70q is not the name of a Service", s.Name)
	case (s.Port.Name == "") == (s.Port.Number == 0) || s.Port.Number < 0 || s.Port.Number > 65535:
		r.Refuse(field+".service.port", "expected either a name, or a number from 1 to 65535")
	}
}
