package install

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
)

const (
	openShift, kubernetes = "openshift", "kubernetes"

	hostNetwork, nodePort, loadBalancer, clusterIP = "host-network", "node-port", "load-balancer", "cluster-ip"

	daemonSet, deployment = "daemonset", "deployment"

	infra, controlPlane, single, anyNode = "infra", "control-plane", "single", "any"

	aws, awsClassic, azure, google, ibm, openStack = "aws", "aws-classic", "azure", "google", "ibm", "openstack"
)

// The ways to have pods changed as they are admitted.
const (
	Policy     = "policy"
	BetaPolicy = "policy-beta"
	Webhook    = "webhook"
)

// Choices are the values of the flags that take one of a few words.
var Choices = map[string][]string{
	"platform":  {openShift, kubernetes},
	"publish":   {hostNetwork, nodePort, loadBalancer, clusterIP},
	"workload":  {daemonSet, deployment},
	"nodes":     {infra, controlPlane, single, anyNode},
	"cloud":     {aws, awsClassic, azure, google, ibm, openStack},
	"admission": {Policy, BetaPolicy, Webhook},
}

// Options are the flags of "zonerouter manifests", by which errors name them.
// A zero value leaves the choice to a converted IngressController, or else to
// the default.
type Options struct {
	Name, Image, DefaultCertificate           string
	Platform, Publish, Workload, Nodes, Cloud string
	NodeSelector                              string
	// Tolerations are each KEY[=VALUE][:EFFECT].
	Tolerations    []string
	Private        *bool
	Replicas       *int32
	Zones          []string
	ServicePerZone bool
	// CPU and Memory are the router's requests.
	CPU, Memory, MemoryLimit string
	StateHostPath            string
	NoAlerts, Gateway, ACME  bool
	Ingress, NoRouteCRD      bool
	// IngressClasses are taken over, and imply Ingress.
	IngressClasses []string
	// UnderOperator names an IngressController whose pods are to be swapped, by Admission.
	UnderOperator, Admission string
	// Env holds the router's variables. An empty value removes one.
	Env map[string]string

	// The rest has no flag of its own, or is a flag's parsed form.
	selector           *metav1.LabelSelector
	tolerations        []corev1.Toleration
	serviceAnnotations map[string]string
	sourceRanges       []string
	// configMaps are mounted under their keys.
	configMaps map[string]string
	notes      []string
}

func (o *Options) private() bool { return o.Private != nil && *o.Private }

// impliedPublishing returns what the flags say of publishing, if anything.
func (o *Options) impliedPublishing() string {
	if o.Publish == "" && (o.Cloud != "" || o.private()) {
		return loadBalancer
	}
	return o.Publish
}

// settle checks the options, and fills in the defaults.
func (p *plan) settle() error {
	for _, step := range []func() error{p.checkChoices, p.chooseDefaults, p.checkCombination, p.checkNames, p.parsePlacement, p.checkVariables, p.settleVariables} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (o *Options) checkChoices() error {
	given := map[string]string{"platform": o.Platform, "publish": o.Publish, "workload": o.Workload, "nodes": o.Nodes, "cloud": o.Cloud, "admission": o.Admission}
	for _, flag := range slices.Sorted(maps.Keys(given)) {
		if value, words := given[flag], Choices[flag]; value != "" && !slices.Contains(words, value) {
			return fmt.Errorf("--%s: %q is not one of %s%s", flag, value, strings.Join(words, ", "), nearmiss.Hint(value, words))
		}
	}
	return nil
}

func (o *Options) chooseDefaults() error {
	o.Name, o.Platform = cmp.Or(o.Name, baseName), cmp.Or(o.Platform, openShift)
	o.Publish = cmp.Or(o.impliedPublishing(), hostNetwork)
	if o.Workload == "" {
		o.Workload = daemonSet
		if o.Publish == loadBalancer || o.Replicas != nil {
			o.Workload = deployment
		}
	}
	if o.Nodes == "" {
		o.Nodes = anyNode
		if o.Workload == daemonSet && o.NodeSelector == "" && o.selector == nil {
			o.Nodes = infra
		}
	}
	switch {
	case o.Replicas != nil || o.Workload != deployment:
	case o.Nodes == single:
		o.Replicas = new(int32(1))
	case len(o.Zones) > 0:
		o.Replicas = new(int32(2 * len(o.Zones)))
	}
	return nil
}

func (o *Options) checkCombination() error {
	switch {
	case o.Admission != "":
		return errors.New("--admission needs --under-operator")
	case o.NoRouteCRD && !o.Ingress && len(o.IngressClasses) == 0 && !o.Gateway:
		return errors.New("--route-crd=false needs --ingress or --gateway, or the router would have nothing to serve")
	case o.StateHostPath != "" && (!path.IsAbs(o.StateHostPath) || path.Clean(o.StateHostPath) != o.StateHostPath || o.StateHostPath == "/"):
		return fmt.Errorf("--state-host-path: %q is not a folder such as /var/lib/zonerouter", o.StateHostPath)
	case o.Publish != loadBalancer && (o.Cloud != "" || o.private()):
		return fmt.Errorf("--cloud and --private describe a load balancer, but --publish is %s", o.Publish)
	case o.Replicas != nil && o.Workload == daemonSet:
		return errors.New("--replicas needs --workload deployment; a DaemonSet runs one router on each Node")
	case o.Replicas != nil && *o.Replicas < 0:
		return fmt.Errorf("--replicas: %d is negative", *o.Replicas)
	case !o.ServicePerZone:
		if len(o.Zones) > 0 && o.Workload == daemonSet {
			return errors.New("--zones has no effect on a DaemonSet without --service-per-zone")
		}
	case len(o.Zones) == 0:
		return errors.New("--service-per-zone needs --zones")
	case o.Publish == hostNetwork:
		return errors.New("--service-per-zone needs a Service; give --publish load-balancer, node-port or cluster-ip")
	case o.Replicas != nil && int(*o.Replicas)%len(o.Zones) != 0:
		return fmt.Errorf("--service-per-zone: %d replicas do not divide among %d zones; give --replicas", *o.Replicas, len(o.Zones))
	}
	return nil
}

// imageReference is the grammar of the OCI distribution specification.
var imageReference = regexp.MustCompile(`^(([a-zA-Z0-9.-]+|\[[0-9a-fA-F:]+\])(:\d+)?/)?[a-z0-9]+((\.|__?|-+|/)[a-z0-9]+)*(:\w[\w.-]{0,127})?(@sha(256:[0-9a-f]{64}|512:[0-9a-f]{128}))?$`)

func badImage(image string) error {
	return fmt.Errorf("--image: %q is not an image such as registry.example.com/zonerouter:v1", image)
}

// longestSuffix is the most that is added to the object name, zones aside.
const longestSuffix = "-metrics"

func (p *plan) checkNames() error {
	if problems := validation.IsDNS1123Label(p.Name); len(problems) > 0 {
		return refusal("--name", p.Name, problems)
	}
	if over := len(p.objectName()+longestSuffix) - validation.DNS1035LabelMaxLength; over > 0 {
		return fmt.Errorf("--name: %q is too long for the names made from it; the most is %d characters", p.Name, len(p.Name)-over)
	}
	if p.Image != "" && !imageReference.MatchString(p.Image) {
		return badImage(p.Image)
	}
	if problems := validation.IsDNS1123Subdomain(p.DefaultCertificate); p.DefaultCertificate != "" && len(problems) > 0 {
		return refusal("--default-certificate, the name of a Secret", p.DefaultCertificate, problems)
	}
	for _, class := range p.IngressClasses {
		if problems := validation.IsDNS1123Subdomain(class); len(problems) > 0 {
			return refusal("--ingress-class", class, problems)
		}
	}
	taken := map[string]bool{p.objectName() + "-peers": true}
	for _, zone := range p.Zones {
		name, problems := p.zoneName(zone), validation.IsValidLabelValue(zone)
		switch {
		case zone == "" || taken[name]:
			return fmt.Errorf("--zones: %q is empty, or its name is taken", zone)
		case len(problems) > 0:
			return refusal("--zones", zone, problems)
		}
		if problems := validation.IsDNS1035Label(name); p.ServicePerZone && len(problems) > 0 {
			return refusal("--zones, in the name of a Service", name, problems)
		}
		taken[name] = true
	}
	return nil
}

// refusal words the first of Kubernetes' complaints, less its regular expression.
func refusal(what, value string, problems []string) error {
	problem, _, _ := strings.Cut(problems[0], " (e.g.")
	return fmt.Errorf("%s: Kubernetes would refuse %.100q: %s", what, value, problem)
}
