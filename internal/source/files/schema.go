package files

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

const (
	defaultWeight = 100
	maxWeight     = 256
	maxAlternates = 3
	maxActions    = 20
)

// route applies the Route schema. The host and the certificates are left to
// admission, which gives the route a verdict.
func (r *review) route(route *routev1.Route, domain string) {
	spec := &route.Spec
	if spec.Host == "" && spec.Subdomain == "" && domain != "" {
		// As the API server does, so that the host stays one label under the domain.
		spec.Host = strings.ReplaceAll(route.Name, ".", "-") + "-" + route.Namespace + "." + domain
	}
	if strings.Contains(spec.Host, "{{") {
		r.Refuse("spec.host", "holds a template's placeholder")
	}
	if spec.Path != "" && spec.Path[0] != '/' {
		r.Refuse("spec.path", "%.60q must start with /", spec.Path)
	}
	oneOf(r, "spec.wildcardPolicy", &spec.WildcardPolicy, "None", "Subdomain")
	r.backend("spec.to", &spec.To)
	if len(spec.AlternateBackends) > maxAlternates {
		r.Refuse("spec.alternateBackends", "at most %d are allowed", maxAlternates)
	}
	for i := range spec.AlternateBackends {
		r.backend(indexed("spec.alternateBackends", i), &spec.AlternateBackends[i])
	}
	if spec.Port != nil {
		if yamldoc.Text(r.node, "spec", "port", "targetPort") == "" {
			r.Refuse("spec.port.targetPort", "required")
		}
		numberPort(&spec.Port.TargetPort)
	}
	if spec.TLS != nil {
		r.routeTLS(spec)
	}
	if spec.HTTPHeaders != nil {
		r.headerActions("spec.httpHeaders.actions.request", spec.HTTPHeaders.Actions.Request)
		r.headerActions("spec.httpHeaders.actions.response", spec.HTTPHeaders.Actions.Response)
	}
}

// numberPort reads "8080" as 8080: no port's name is all digits.
func numberPort(port *intstr.IntOrString) {
	if n, err := strconv.ParseUint(port.StrVal, 10, 16); err == nil {
		*port = intstr.FromInt32(int32(n))
	}
}

func (r *review) backend(field string, b *routev1.RouteTargetReference) {
	oneOf(r, field+".kind", &b.Kind, "Service")
	if b.Name == "" {
		r.Refuse(field+".name", "required")
	}
	if b.Weight == nil {
		b.Weight = new(int32(defaultWeight))
	} else if *b.Weight < 0 || *b.Weight > maxWeight {
		r.Refuse(field+".weight", "%d is not from 0 to %d", *b.Weight, maxWeight)
	}
}

func (r *review) routeTLS(spec *routev1.RouteSpec) {
	tls := spec.TLS
	oneOf(r, "spec.tls.termination", &tls.Termination, "edge", "reencrypt", "passthrough")
	oneOf(r, "spec.tls.insecureEdgeTerminationPolicy", &tls.InsecureEdgeTerminationPolicy, "", "None", "Allow", "Redirect")
	if tls.Certificate != "" && tls.ExternalCertificate != nil && tls.ExternalCertificate.Name != "" {
		r.Refuse("spec.tls.externalCertificate", "cannot be given together with spec.tls.certificate")
	}
	if tls.Termination != routev1.TLSTerminationPassthrough {
		return
	}
	if tls.InsecureEdgeTerminationPolicy == routev1.InsecureEdgeTerminationPolicyAllow {
		r.Refuse("spec.tls.insecureEdgeTerminationPolicy", "Allow is not possible with passthrough")
	}
	if spec.HTTPHeaders != nil {
		r.Refuse("spec.httpHeaders", "not possible with passthrough")
	}
}

// headerActions checks the shape of a list. The compiler parses the values.
func (r *review) headerActions(field string, actions []routev1.RouteHTTPHeader) {
	if len(actions) > maxActions {
		r.Refuse(field, "at most %d are allowed", maxActions)
		return
	}
	for i := range actions {
		field, header := indexed(field, i), &actions[i]
		switch {
		case header.Name == "":
			r.Refuse(field+".name", "required")
		case slices.Contains([]string{"strict-transport-security", "proxy", "cookie", "set-cookie"}, strings.ToLower(header.Name)):
			r.Refuse(field+".name", "%s may not be changed by a header action", header.Name)
		}
		if header.Action.Type == "" {
			r.Refuse(field+".action.type", "required")
			continue
		}
		oneOf(r, field+".action.type", &header.Action.Type, "Set", "Delete")
		if (header.Action.Type == routev1.Set) != (header.Action.Set != nil) {
			r.Refuse(field+".action.set", "required when the type is Set, and forbidden otherwise")
		}
	}
}

// The kinds that a Route refers to.

func protocol(r *review, field string, p *corev1.Protocol) {
	oneOf(r, field+".protocol", p, "TCP", "UDP", "SCTP")
}

func (r *review) service(service *corev1.Service) {
	oneOf(r, "spec.type", &service.Spec.Type, "ClusterIP", "NodePort", "LoadBalancer", "ExternalName")
	for i := range service.Spec.Ports {
		field, port := indexed("spec.ports", i), &service.Spec.Ports[i]
		protocol(r, field, &port.Protocol)
		r.port(field+".port", port.Port)
		if numberPort(&port.TargetPort); port.TargetPort.IntVal == 0 && port.TargetPort.StrVal == "" {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
}

func (r *review) endpointSlice(slice *discoveryv1.EndpointSlice) {
	if slice.Labels[discoveryv1.LabelServiceName] == "" {
		r.Warn("metadata.labels", "without the label %s, it belongs to no service", discoveryv1.LabelServiceName)
	}
	if slice.AddressType == "" {
		r.Refuse("addressType", "required; give IPv4 or IPv6")
		return
	}
	oneOf(r, "addressType", &slice.AddressType, "IPv4", "IPv6", "FQDN")
	for i := range slice.Ports {
		field, port := indexed("ports", i), &slice.Ports[i]
		if port.Name == nil {
			port.Name = new("")
		}
		if port.Protocol == nil {
			port.Protocol = new(corev1.ProtocolTCP)
		}
		protocol(r, field, port.Protocol)
		if port.Port != nil {
			r.port(field+".port", *port.Port)
		}
	}
	if slice.AddressType == discoveryv1.AddressTypeFQDN {
		r.Warn("addressType", "FQDN slices are not served; names can be given with --route or in the config file")
		return
	}
	for i, endpoint := range slice.Endpoints {
		if len(endpoint.Addresses) == 0 {
			r.Refuse(indexed("endpoints", i)+".addresses", "required")
		}
		for j, address := range endpoint.Addresses {
			if ip, err := netip.ParseAddr(address); err != nil || ip.Is4() != (slice.AddressType == discoveryv1.AddressTypeIPv4) {
				r.Refuse(indexed(indexed("endpoints", i)+".addresses", j), "%.60q is not an %s address", address, slice.AddressType)
			}
		}
	}
}

func (r *review) endpoints(endpoints *corev1.Endpoints) { //nolint:staticcheck // The stock router still reads them.
	for i, subset := range endpoints.Subsets {
		field := indexed("subsets", i)
		for j := range subset.Ports {
			protocol(r, indexed(field+".ports", j), &subset.Ports[j].Protocol)
			r.port(indexed(field+".ports", j)+".port", subset.Ports[j].Port)
		}
		for j, address := range subset.Addresses {
			if _, err := netip.ParseAddr(address.IP); err != nil {
				r.Refuse(indexed(field+".addresses", j)+".ip", "%.60q is not an IP address", address.IP)
			}
		}
	}
}

func (r *review) secret(secret *corev1.Secret) {
	if secret.Type == "" {
		secret.Type = corev1.SecretTypeOpaque
	}
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
	if secret.Type != corev1.SecretTypeTLS {
		return
	}
	for _, key := range []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey} {
		if _, ok := secret.Data[key]; !ok {
			r.Refuse("data["+key+"]", "required in a Secret of type %s", secret.Type)
		}
	}
}

func (r *review) namespace(namespace *corev1.Namespace) {
	if namespace.Labels == nil {
		namespace.Labels = map[string]string{}
	}
	namespace.Labels[corev1.LabelMetadataName] = namespace.Name
}
