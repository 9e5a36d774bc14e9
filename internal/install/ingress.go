package install

import (
	"slices"
	"strings"
)

//go:generate go test -run TestChartIsCurrent -update

const (
	classVariable   = "ZONEROUTER_INGRESS_CLASS"
	serviceVariable = "ZONEROUTER_INGRESS_SERVICE"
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
