// Package install makes the objects that run the router in a cluster.
//
// The options choose among the kustomize components in deploy/, whose patches
// are applied to the base. What a user supplies is then set in the parsed
// objects, never in their text, so that a value cannot become syntax.
// The router's own settings package judges the variables, so that what is
// printed is known to start.
package install

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Render returns the YAML to apply, and what its user should know first.
func Render(o Options) (text []byte, notes []string, err error) {
	if o.UnderOperator != "" {
		under, err := UnderOperator(o)
		if err != nil {
			return nil, nil, err
		}
		return objects(under.Objects).encode(), under.notes, nil
	}
	p := &plan{Options: o}
	if err := p.settle(); err != nil {
		return nil, nil, err
	}
	p.objects.add("base", p.objectName())
	for _, component := range p.components() {
		p.objects.add("components/"+component, p.objectName())
	}
	p.pod = get[corev1.PodSpec](p.workload(), "spec", "template", "spec")
	for _, step := range []func() error{p.setVariables, p.setPod, p.setResources, p.setIngress, p.setGateway, p.setHTTP3, p.setPlacement, p.setService} {
		if err := step(); err != nil {
			return nil, nil, err
		}
	}
	set(p.workload(), p.pod, "spec", "template", "spec")
	p.objects.nameTicketKeys(p.objectName(), p.Name)
	if p.Platform == openShift && !p.NoAlerts {
		p.objects = append(p.objects, prometheusRule(p.objectName(), p.objectName(), "monitoring/alerts.yaml"))
	}
	if p.NoRouteCRD {
		p.objects = slices.DeleteFunc(p.objects, func(o *object) bool { return o.GetKind() == "CustomResourceDefinition" })
	}
	p.advise()
	if p.ServicePerZone {
		p.splitByZone()
	}
	return p.objects.encode(), p.notes, nil
}

// plan is a set of options on its way to becoming objects.
type plan struct {
	Options
	ports   ports
	cordon  bool
	proxy   bool
	http3   bool
	objects objects
	// pod is the workload's, while it is being filled in.
	pod corev1.PodSpec
}

// objectName names the workload and its Service, and starts every other name.
func (p *plan) objectName() string {
	if p.Name == baseName || strings.HasPrefix(p.Name, baseName+"-") {
		return p.Name
	}
	return baseName + "-" + p.Name
}

func (p *plan) workload() *object {
	return p.objects.find(map[string]string{daemonSet: "DaemonSet", deployment: "Deployment"}[p.Workload], p.objectName())
}

func (p *plan) container() *corev1.Container { return &p.pod.Containers[0] }

// restricted reports whether the pod meets that Pod Security level.
func (p *plan) restricted() bool {
	return p.Publish != hostNetwork && !p.ports.low() && p.StateHostPath == ""
}

// components lists the folders of deploy/components to apply, in order.
func (p *plan) components() (names []string) {
	add := func(wanted bool, more ...string) {
		if wanted {
			names = append(names, more...)
		}
	}
	add(p.Publish != hostNetwork, "service")
	add(p.Publish != clusterIP, p.Publish)
	add(p.ports.low() && p.Platform == kubernetes, "low-ports")
	add(p.Cloud == aws || p.Cloud == awsClassic || p.Cloud == ibm, p.Cloud)
	add(p.private(), "private")
	add(p.Workload == deployment, deployment)
	add(p.Workload == deployment && (p.Cloud != "" || len(p.Zones) > 0), "even-zones")
	add(p.Nodes == infra, infra)
	add(p.Nodes == controlPlane || p.Nodes == single, controlPlane)
	add(p.Nodes == single, "single-node")
	add(p.cordon, "drain-on-cordon")
	add(p.Ingress, "ingress")
	add(p.Gateway, "gateway")
	add(p.ACME, "acme")
	add(true, p.Platform)
	add(p.Platform == openShift && (p.Publish == hostNetwork || p.StateHostPath != ""), "openshift-scc")
	add(p.Platform == openShift && p.StateHostPath != "", "openshift-host-path")
	return names
}

func (o *Options) note(format string, args ...any) {
	o.notes = append(o.notes, fmt.Sprintf(format, args...))
}

// advise notes what only a look at the cluster could settle.
func (p *plan) advise() {
	if p.Image == "" {
		p.note("No image is published, and %s is only the local name. Run \"make push IMAGE=REGISTRY/zonerouter:TAG\", and give that as --image.", p.container().Image)
	}
	if p.Nodes == infra {
		p.note("The routers run only on Nodes labelled node-role.kubernetes.io/infra, which a new cluster lacks. For other Nodes, give --nodes or --node-selector.")
	}
	if name := p.Env[canonicalVariable]; name != "" && p.Env["ROUTER_UPDATE_STATUS"] != "false" {
		p.note("Routes' status will name %s as the router. Create a DNS record for it that points at these routers; a wildcard record may point elsewhere.", name)
	}
	if p.StateHostPath != "" {
		p.note("The Routes' private keys will be kept in %s on each Node. Make that folder writable for the pod first; docs/install.md says how.", p.stateFolder())
	}
	if p.Platform == openShift && p.DefaultCertificate == "" {
		p.note("The default certificate is the Secret router-certs-default. If the default IngressController names another, give that as --default-certificate, or the pods will not start.")
	}
	if p.Platform == openShift && p.Publish == hostNetwork {
		if p.ports.collide(stockPorts) {
			p.note("Where the stock router is on the host network, it holds ports 80, 443 and 1936. On its Nodes, choose others with --http-port, --https-port and --stats-port.")
		}
		p.note("NetworkPolicies that allow ingress let the host network in only if the default IngressController is on it too. If it is not, use --publish node-port or load-balancer.")
	}
	if p.Platform == kubernetes && !p.NoRouteCRD && p.Env[domainVariable] == "" && p.Env[templateVariable] == "" {
		p.note("Routes without a host get one under apps.example.com; give --domain.")
	}
	if p.Publish == loadBalancer && (p.Nodes == controlPlane || p.Nodes == single) {
		p.note("Load balancers skip Nodes labelled node.kubernetes.io/exclude-from-external-load-balancers, as control-plane Nodes often are.")
	}
	if p.proxy && p.Cloud == "" {
		p.note("The PROXY protocol is on: whatever is in front must send it on both ports, and nothing else may reach them.")
	}
}
