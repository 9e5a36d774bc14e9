package install

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

//go:generate go test -run TestChartIsCurrent -update

// This file has the steps for what a router serves only on request: Ingress, Gateway API and HTTP/3.

const (
	classVariable      = "ZONEROUTER_INGRESS_CLASS"
	serviceVariable    = "ZONEROUTER_INGRESS_SERVICE"
	controllerVariable = "ZONEROUTER_GATEWAY_CONTROLLER_NAME"
)

// settleIngress names the classes. A router of another name has a class of its own.
func (p *plan) settleIngress(env map[string]string) {
	p.Ingress = p.Ingress || len(p.IngressClasses) > 0 || p.Env[classVariable] != ""
	if p.Ingress {
		env[classVariable] = strings.Join(slices.Concat([]string{p.objectName()}, p.IngressClasses), ",")
	}
}

// setIngress says whose addresses go into the status of Ingresses.
func (p *plan) setIngress() error {
	if !p.Ingress {
		return nil
	}
	if p.Name != baseName {
		set(p.objects.find("IngressClass", p.objectName()), "zonerouter.io/"+p.Name, "spec", "controller")
	}
	switch {
	case p.Env[serviceVariable] != "" || p.Env["ZONEROUTER_INGRESS_ADDRESSES"] != "":
	case p.Publish != hostNetwork && !p.ServicePerZone:
		if p.Name != p.objectName() {
			p.setVariable(serviceVariable, p.workload().GetNamespace()+"/"+p.objectName())
		}
	case p.Env[canonicalVariable] == "":
		p.note("No one Service stands before these routers, so Ingresses get no address in their status. Give --domain, or --env ZONEROUTER_INGRESS_ADDRESSES=ADDRESS.")
	}
	p.note("Ingress lets the account router read every Secret and ConfigMap. On OpenShift the stock router shares that account.")
	return nil
}

// setGateway gives a router of another name a class and a controller of its own.
func (p *plan) setGateway() error {
	if !p.Gateway {
		return nil
	}
	restrict(p.objects.find("Role", p.objectName()+"-gateway"), p.Name+"-gateway-ports")
	controller := p.Env[controllerVariable]
	if controller == "" && p.Name != baseName {
		controller = "zonerouter.io/" + p.Name
		p.setVariable(controllerVariable, controller)
	}
	if controller != "" {
		set(p.objects.find("GatewayClass", p.objectName()), controller, "spec", "controllerName")
	}
	p.note("Gateway API needs its CRDs, and lets the account router read every Secret and ConfigMap. On OpenShift the stock router shares that account.")
	return nil
}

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
