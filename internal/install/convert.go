package install

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// Convert returns the options for a router that stands beside an
// IngressController's and does the same. What is set in given stays.
func Convert(documents []yamldoc.Document, given Options) (Options, error) {
	ic, unknown, err := readController(documents)
	if err != nil {
		return given, err
	}
	c := &conversion{Options: given, ic: &ic, spec: &ic.Spec}
	c.Env, c.configMaps, c.serviceAnnotations = map[string]string{}, map[string]string{}, map[string]string{}
	for _, step := range []func(){c.identity, c.publishing, c.placement, c.admission, c.http, c.tuning, c.tls, c.clientTLS, c.logging} {
		step()
	}
	for _, e := range unknown {
		c.lost(e.Field, e.Message)
	}
	c.lost("what the operator takes from the rest of the cluster",
		"DNS records, the load balancer's tags, the proxy for CRLs (HTTP_PROXY), and the TLS profile and password of the stats port")
	maps.Copy(c.Env, given.Env)
	if c.Env[domainVariable] == "" {
		c.note("The file has no domain, in status or spec; give --domain.")
	}
	return c.Options, c.err
}

type conversion struct {
	Options
	ic   *ingressController
	spec *controllerSpec
	// err is the first fault.
	err error
}

func (c *conversion) fail(format string, args ...any) {
	c.err = cmp.Or(c.err, fmt.Errorf(format, args...))
}

func (c *conversion) lost(what, why string) { c.note("Not carried over: %s: %s.", what, why) }

// put sets a variable, unless there is nothing to say.
func (c *conversion) put(variable, value string) {
	if value != "" {
		c.Env[variable] = value
	}
}

// word translates one of a field's few values. An empty one stays empty.
func (c *conversion) word(field, value string, meanings map[string]string) string {
	meaning, ok := meanings[value]
	if words := slices.Sorted(maps.Keys(meanings)); !ok && value != "" {
		c.fail("spec.%s: %.60q is not one of %s%s", field, value, strings.Join(words, ", "), nearmiss.Hint(value, words))
	}
	return meaning
}

// flag sets a variable to true if a field of two values has the second.
func (c *conversion) flag(variable, field, value, off, on string) {
	c.put(variable, c.word(field, value, map[string]string{off: "", on: "true"}))
}

func (c *conversion) identity() {
	stock := c.ic.Metadata.Name
	if problems := validation.IsDNS1123Subdomain(stock); len(problems) > 0 {
		c.fail("%w", refusal("metadata.name", stock, problems))
	}
	switch {
	case c.Name == stock:
		c.note("Two routers named %s overwrite each other's status on every Route. Give --update-status=false while the stock one runs.", stock)
	case c.Name != "":
	case stock == "default":
		c.Name = baseName
	default:
		c.Name = baseName + "-" + strings.ReplaceAll(stock, ".", "-")
	}
	if c.Platform == kubernetes {
		c.fail("an IngressController refers to objects in openshift-ingress, so --platform must be openshift")
	}
	c.put(domainVariable, cmp.Or(c.ic.Status.Domain, c.spec.Domain))
	c.DefaultCertificate = cmp.Or(c.DefaultCertificate, c.spec.DefaultCertificate.Name, "router-certs-"+stock)
	if c.DefaultCertificate == "router-certs-"+stock || c.spec.ErrorPages.Name != "" || c.spec.ClientTLS.Policy != "" {
		c.note("The pods mount what the operator keeps for the IngressController %s, such as its certificate. Keep it, or first give them copies.", stock)
	}
}

func (c *conversion) publishing() {
	p := &c.spec.Publishing
	stock := c.word("endpointPublishingStrategy.type", p.Type, map[string]string{
		"HostNetwork": hostNetwork, "NodePortService": nodePort, "LoadBalancerService": loadBalancer, "Private": clusterIP,
	})
	c.Publish = cmp.Or(c.impliedPublishing(), stock)
	switch {
	case c.Publish == "":
		c.fail("neither status nor spec has an endpointPublishingStrategy; give the whole output of oc get, or --publish")
	case c.Publish != stock:
		if stock != "" {
			c.lost("endpointPublishingStrategy", "the flags choose "+c.Publish)
		}
	case stock == loadBalancer:
		c.loadBalancer()
	case stock == nodePort:
		c.proxy(p.NodePort.Protocol)
	case stock == clusterIP:
		c.proxy(p.Private.Protocol)
	case stock == hostNetwork:
		c.proxy(p.HostNetwork.Protocol)
		c.hostPorts()
		c.Env["ZONEROUTER_SINGLE_ENTRY"] = "true"
		c.note("The routers are taken to be behind a virtual IP. If a load balancer spreads clients over them, give --single-entry=false.")
	}
}

func (c *conversion) proxy(protocol string) {
	c.flag(proxyVariable, "endpointPublishingStrategy's protocol", protocol, "TCP", "PROXY")
}

// hostPorts chooses ports that the stock router on the same Nodes leaves free.
func (c *conversion) hostPorts() {
	h := c.spec.Publishing.HostNetwork
	stock, ours := ports{h.HTTPPort, h.HTTPSPort, h.StatsPort}, ports{8880, 8843, 1937}
	for ours.collide(stock) {
		ours = ports{ours[0] + 1, ours[1] + 1, ours[2] + 1}
	}
	for i, variable := range portVariables {
		c.Env[variable] = strconv.Itoa(ours[i])
	}
	c.lost("the host ports", fmt.Sprintf("the stock router holds them, so unless flags say otherwise HTTP is on %d, HTTPS on %d and stats on %d", ours[0], ours[1], ours[2]))
}

func (c *conversion) loadBalancer() {
	const field = "endpointPublishingStrategy.loadBalancer"
	lb := &c.spec.Publishing.LoadBalancer
	if scope := c.word(field+".scope", lb.Scope, map[string]string{"External": "", "Internal": "private"}); c.Private == nil {
		c.Private = new(scope != "")
	}
	c.sourceRanges = lb.SourceRanges
	for _, cidr := range lb.SourceRanges {
		if _, err := netip.ParsePrefix(cidr); err != nil {
			c.fail("spec.%s.allowedSourceRanges: %.60q is not a CIDR", field, cidr)
		}
	}

	provider := &lb.Provider
	stock := map[string]string{"Azure": azure, "GCP": google, "IBM": ibm, "OpenStack": openStack}[provider.Type]
	if provider.Type == "AWS" {
		stock = c.word(field+".providerParameters.aws.type", cmp.Or(provider.AWS.Type, "Classic"), map[string]string{"Classic": awsClassic, "NLB": aws})
	} else if stock == "" && strings.HasSuffix(c.Env[domainVariable], ".containers.appdomain.cloud") {
		stock = ibm
	}
	switch c.Cloud = cmp.Or(c.Cloud, stock); {
	case c.Cloud == "":
		c.note("The file does not say which cloud this is. On AWS or IBM Cloud, give --cloud.")
	case c.Cloud != stock && stock != "":
		c.lost(field+".providerParameters", "--cloud chooses another load balancer")
	case c.Cloud == ibm:
		c.proxy(provider.IBM.Protocol)
	case c.Cloud == google && c.private() && provider.GCP.ClientAccess == "Global":
		c.serviceAnnotations["networking.gke.io/internal-load-balancer-allow-global-access"] = "true"
	case c.Cloud == awsClassic:
		c.subnets(provider.AWS.Classic.Subnets)
		if idle := provider.AWS.Classic.IdleTimeout; idle.Duration > 0 {
			c.serviceAnnotations[awsAnnotation+"connection-idle-timeout"] = fmt.Sprintf("%.0f", idle.Seconds())
		}
	case c.Cloud == aws:
		c.subnets(provider.AWS.Network.Subnets)
		c.proxy(provider.AWS.Network.Protocol)
	}
	if len(provider.AWS.Network.EIPAllocations) > 0 || provider.OpenStack.FloatingIP != "" {
		c.lost("eipAllocations or floatingIP", "the stock router's load balancer holds those addresses")
	}
}

func (c *conversion) subnets(s subnets) {
	if all := slices.Concat(s.IDs, s.Names); len(all) > 0 {
		c.serviceAnnotations[awsAnnotation+"subnets"] = strings.Join(all, ",")
	}
}

func (c *conversion) placement() {
	placement := c.spec.NodePlacement
	if c.Nodes == "" && c.NodeSelector == "" {
		c.selectorText("nodePlacement.nodeSelector", placement.NodeSelector)
		c.selector = cmp.Or(placement.NodeSelector, &metav1.LabelSelector{MatchLabels: map[string]string{"node-role.kubernetes.io/worker": ""}})
	}
	c.tolerations = placement.Tolerations
	for _, t := range c.tolerations {
		c.err = cmp.Or(c.err, checkToleration("spec.nodePlacement.tolerations", t))
	}
	c.Workload = cmp.Or(c.Workload, deployment)
	if c.Workload == deployment && len(c.Zones) == 0 && c.Nodes != single {
		c.Replicas = cmp.Or(c.Replicas, c.spec.Replicas, new(cmp.Or(c.ic.Status.AvailableReplicas, 2)))
	}
}

func (c *conversion) selectorText(field string, selector *metav1.LabelSelector) string {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		c.fail("spec.%s: %w", field, err)
		return ""
	}
	return parsed.String()
}

// Shard is what an audit needs to know of an IngressController.
type Shard struct {
	Name, Domain string
	HostNetwork  bool
	// Env holds the variables that bear on its Routes, in the form of os.Environ.
	Env []string
}

// ReadShard reads the one IngressController among the documents.
func ReadShard(documents []yamldoc.Document) (Shard, error) {
	ic, _, err := readController(documents)
	if err != nil {
		return Shard{}, err
	}
	ic.Spec.ErrorPages.Name = "" // They are files in the pod.
	c := &conversion{ic: &ic, spec: &ic.Spec}
	s := Shard{Name: ic.Metadata.Name, Domain: cmp.Or(ic.Status.Domain, ic.Spec.Domain), HostNetwork: ic.Spec.Publishing.Type == "HostNetwork"}
	c.Env = map[string]string{"ROUTER_SERVICE_NAME": s.Name, domainVariable: s.Domain}
	c.admission()
	c.http()
	c.tuning()
	c.tls()
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		s.Env = append(s.Env, name+"="+c.Env[name])
	}
	return s, c.err
}
