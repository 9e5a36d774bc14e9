package install

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// setHTTP3 gives the HTTPS port its UDP twin, in the pod and in the Service.
func (p *plan) setHTTP3() error {
	if !p.http3 {
		return nil
	}
	const name = "http3"
	container := p.container()
	container.Ports = append(container.Ports, corev1.ContainerPort{Name: name, ContainerPort: int32(p.ports[1]), Protocol: corev1.ProtocolUDP})
	if p.Publish == hostNetwork {
		p.note("For HTTP/3, let UDP port %d through to the Nodes.", p.ports[1])
		return nil
	}
	service := p.objects.find("Service", p.objectName())
	ports := get[[]corev1.ServicePort](service, "spec", "ports")
	https := ports[slices.IndexFunc(ports, func(port corev1.ServicePort) bool { return port.Name == portNames[1] })]
	set(service, append(ports, corev1.ServicePort{Name: name, Port: https.Port, TargetPort: intstr.FromString(name), Protocol: corev1.ProtocolUDP}), "spec", "ports")
	p.note("HTTP/3 puts TCP and UDP on one port of one Service, which not every load balancer can do. To add it to routers that exist, use \"kubectl apply --server-side\": plain apply takes the two ports for one.")
	return nil
}
