package files

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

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
