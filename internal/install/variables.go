package install

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/settings"
)

const (
	httpPortVariable  = "ROUTER_SERVICE_HTTP_PORT"
	httpsPortVariable = "ROUTER_SERVICE_HTTPS_PORT"
	statsPortVariable = "STATS_PORT"
	domainVariable    = "ROUTER_DOMAIN"
	templateVariable  = "ROUTER_SUBDOMAIN"
	canonicalVariable = "ROUTER_CANONICAL_HOSTNAME"
	proxyVariable     = "ROUTER_USE_PROXY_PROTOCOL"
)

// ports are HTTP, HTTPS and stats, in that order.
type ports [3]int

var (
	portVariables = [...]string{httpPortVariable, httpsPortVariable, statsPortVariable}
	portNames     = [...]string{"http", "https", "metrics"}
	stockPorts    = ports{80, 443, 1936}
	podPorts      = ports{8080, 8443, 1936}
)

func (p ports) low() bool { return slices.Min(p[:]) < 1024 }

func (p ports) collide(other ports) bool {
	return slices.ContainsFunc(p[:], func(port int) bool { return slices.Contains(other[:], port) })
}

// reserved are the variables that the manifests decide, each with the reason.
var reserved = map[string]string{
	"POD_NAME":                 "it comes from the pod",
	"NODE_NAME":                "it comes from the pod",
	"ROUTER_SERVICE_NAMESPACE": "it comes from the pod",
	"ROUTER_SERVICE_NAME":      "use --name",
	"PROJECT_LABELS":           "use --namespace-labels",
	"ZONEROUTER_CONFIG":        "the pod has no such file",
	"ZONEROUTER_MANIFESTS":     "the pod has no such file",
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (o *Options) checkVariables() error {
	for _, name := range slices.Sorted(maps.Keys(o.Env)) {
		if why, ok := reserved[name]; ok {
			return fmt.Errorf("--env: %s cannot be set: %s", name, why)
		} else if !variableName.MatchString(name) {
			return fmt.Errorf("--env: %q is not the name of a variable", name)
		} else if !utf8.ValidString(o.Env[name]) {
			return fmt.Errorf("%s: the value is not text in UTF-8", name)
		}
	}
	return nil
}

// settleVariables adds the variables that follow from others, and reads those
// that decide the components.
func (p *plan) settleVariables() error {
	env := map[string]string{"ROUTER_SERVICE_NAME": p.Name}
	if domain := p.Env[domainVariable]; domain != "" {
		if problems := validation.IsDNS1123Subdomain(domain); len(problems) > 0 {
			return refusal(domainVariable, domain, problems)
		}
		env[canonicalVariable] = "router-" + p.Name + "." + domain
		if p.Platform == kubernetes {
			env[templateVariable] = "${name}-${namespace}." + domain
		}
	}
	p.settleIngress(env)
	if p.ACME {
		env["ZONEROUTER_ACME"] = "true"
	}
	maps.Copy(env, p.Env)
	usual := podPorts
	if p.Publish == hostNetwork {
		usual = stockPorts
	}
	for i, name := range portVariables[:2] {
		env[name] = cmp.Or(env[name], strconv.Itoa(usual[i]))
	}
	p.Env = env

	s, err := load(env)
	if err != nil {
		return err
	}
	_, stats, _ := net.SplitHostPort(s.Admin.Address)
	statsPort, _ := strconv.Atoi(stats) // Zero, if the port is off.
	p.ports, p.cordon = ports{s.Listen.HTTPPort, s.Listen.HTTPSPort, statsPort}, s.Cluster.DrainOnCordon
	if p.ACME = s.ACME.On; p.ACME {
		p.note("ACME lets the account router read and write every Secret of its namespace. On OpenShift the stock router shares both.")
	}
	for i, port := range p.ports {
		if port <= 0 {
			return fmt.Errorf("%s: in a pod, the port must be a number from 1 to 65535", portVariables[i])
		} else if first := slices.Index(p.ports[:], port); first != i {
			return fmt.Errorf("%s and %s are both %d", portVariables[first], portVariables[i], port)
		}
	}
	return nil
}

// load reads variables as the router in the pod will.
func load(env map[string]string) (*settings.Settings, error) {
	list := []string{"POD_NAME=pod", "NODE_NAME=node", "ROUTER_SERVICE_NAMESPACE=namespace"}
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	return settings.Load(nil, list)
}

func (o *Options) noteSettings(s *settings.Settings) {
	for _, n := range s.Notes {
		o.note("The router will say: %s", strings.TrimSpace(n.Setting+" "+n.Message))
	}
}

// setVariables lays the variables over those of the components, and makes the
// other objects agree with the result.
func (p *plan) setVariables() error {
	env := map[string]string{}
	for _, v := range p.container().Env {
		if v.Value != "" {
			env[v.Name] = v.Value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		env[name] = p.Env[name]
		p.setVariable(name, env[name])
	}
	s, err := load(env)
	if err != nil {
		return err
	}
	p.noteSettings(s)
	p.proxy, p.http3 = s.Listen.ProxyProtocol, s.Listen.HTTP3

	const margin = 15 * time.Second
	p.pod.TerminationGracePeriodSeconds = new(int64((s.Timeouts.ShutdownDelay + s.Timeouts.Drain + margin) / time.Second))
	role := p.objects.find("ClusterRole", p.objectName())
	rules := get[[]rbacv1.PolicyRule](role, "rules")
	for i, rule := range rules {
		if rule.Resources[0] == "routers/metrics" {
			rules[i].ResourceNames = []string{p.Name}
		}
	}
	if s.Cluster.WatchEndpoints {
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"endpoints"}, Verbs: []string{"list", "watch"}})
	}
	set(role, rules, "rules")
	return nil
}

// setVariable removes one whose value is empty.
func (p *plan) setVariable(name, value string) {
	c := p.container()
	if c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name }); value != "" {
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: literal(value)})
	}
}

// literal keeps the kubelet from expanding $(NAME), and from reading $$ as $.
func literal(value string) string {
	if strings.Contains(value, "$(") || strings.Contains(value, "$$") {
		return strings.ReplaceAll(value, "$", "$$")
	}
	return value
}

// mounts is the folder under which each volume appears by its name.
const mounts = "/etc/zonerouter/"

// stateFolder keeps the routers of different names on one Node apart.
func (p *plan) stateFolder() string { return p.StateHostPath + "/" + p.Name }

// nameTicketKeys gives the Secret the name under which a router looks for it.
func (all objects) nameTicketKeys(objectName, router string) {
	const suffix = "-ticket-keys"
	all.find("Secret", objectName+suffix).SetName(router + suffix)
	restrict(all.find("Role", objectName+suffix), router+suffix)
}

// restrict names the one object that a role's first rule is for.
func restrict(role *object, name string) {
	rules := get[[]rbacv1.PolicyRule](role, "rules")
	rules[0].ResourceNames = []string{name}
	set(role, rules, "rules")
}

// setPod sets the image, the ports and the volumes.
func (p *plan) setPod() error {
	container := p.container()
	container.Image = cmp.Or(p.Image, container.Image)
	for i, port := range container.Ports {
		container.Ports[i].ContainerPort = int32(p.ports[slices.Index(portNames[:], port.Name)])
	}
	// Clients of a headless Service dial its port number on the pod.
	set(p.objects.find("Service", p.objectName()+"-peers"),
		[]corev1.ServicePort{{Name: "metrics", Port: int32(p.ports[2]), TargetPort: intstr.FromString("metrics")}}, "spec", "ports")

	mount := func(name string, source corev1.VolumeSource) {
		if i := slices.IndexFunc(p.pod.Volumes, func(v corev1.Volume) bool { return v.Name == name }); i >= 0 {
			p.pod.Volumes[i].VolumeSource = source
			return
		}
		p.pod.Volumes = append(p.pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: mounts + name, ReadOnly: true})
	}
	if p.StateHostPath != "" {
		mount("state", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: p.stateFolder(), Type: new(corev1.HostPathDirectoryOrCreate)}})
	}
	if p.DefaultCertificate != "" {
		mount("default-certificate", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: p.DefaultCertificate}})
		p.setVariable("DEFAULT_CERTIFICATE_DIR", mounts+"default-certificate")
	}
	for _, name := range slices.Sorted(maps.Keys(p.configMaps)) {
		mount(name, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: p.configMaps[name]}}})
	}
	if p.Platform == kubernetes && p.restricted() {
		set(p.objects.find("Namespace", p.objectName()), "restricted", "metadata", "labels", "pod-security.kubernetes.io/enforce")
	}
	return nil
}
