package install

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/zonerouter/zonerouter/internal/install/swap"
)

// Swapping is what makes an IngressController's new pods run zonerouter.
type Swapping struct {
	Objects []*unstructured.Unstructured
	// Revision is the value of [swap.Label] on those pods.
	Revision string

	notes []string
}

// operatorsOwn are the starts of the variables on which the operator's Services,
// probes and checks rely.
var operatorsOwn = []string{
	httpPortVariable, httpsPortVariable, "STATS_", "ROUTER_LISTEN_ADDR", "ROUTER_METRICS_TLS_", "DEFAULT_CERTIFICATE", proxyVariable,
	domainVariable, canonicalVariable, "ROUTE_LABELS", "NAMESPACE_LABELS", "ROUTER_UPDATE_STATUS", "ZONEROUTER_DRAIN_ON_CORDON",
}

// stockMemory is what the stock router, or its HAProxy container, asks for.
var stockMemory = resource.MustParse("256Mi")

// UnderOperator reads only the options that an IngressController has no field for.
func UnderOperator(o Options) (*Swapping, error) {
	if err := cmp.Or(o.checkSwap(), o.checkChoices(), o.checkVariables()); err != nil {
		return nil, err
	}
	settings, err := load(o.Env)
	if err != nil {
		return nil, err
	}
	o.noteSettings(settings)
	s := &swap.Swap{Controller: o.UnderOperator, Image: o.Image, Env: map[string]string{}}
	for name, value := range o.Env {
		s.Env[name] = literal(value)
	}
	if s.Resources, err = o.resources(&stockMemory); err != nil {
		return nil, err
	}
	all := swapObjects(s, o.Admission)
	if o.NoAlerts {
		all = slices.DeleteFunc(all, func(o *object) bool { return o.GetKind() == "PrometheusRule" })
	}
	o.note("Red Hat does not support this. Only pods that are made from now on run zonerouter; \"zonerouter switch %s\" applies these objects and replaces the pods with care.", s.Controller)
	if _, given := o.Env[swap.SingleEntry]; !given {
		o.note("Routers on the host network are taken to be behind a virtual IP. If a load balancer spreads clients over them, give --single-entry=false.")
	}
	return &Swapping{all, s.Revision(), o.notes}, nil
}

// EverySwapObject returns all that [UnderOperator] may ever have given for an
// IngressController, so that it can be deleted.
func EverySwapObject(controller string) (all []*unstructured.Unstructured) {
	for _, admission := range Choices["admission"] {
		all = append(all, swapObjects(&swap.Swap{Controller: controller}, admission)...)
	}
	return all
}

func swapName(controller string) string { return baseName + "-swap-" + controller }

func (o *Options) checkSwap() error {
	if problems := validation.IsDNS1035Label(swapName(o.UnderOperator)); len(problems) > 0 {
		return refusal("--under-operator", swapName(o.UnderOperator), problems)
	}
	if o.Image == "" {
		return errors.New(`--under-operator needs --image; no image is published, so first run "make push IMAGE=REGISTRY/zonerouter:TAG"`)
	} else if !imageReference.MatchString(o.Image) {
		return badImage(o.Image)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Env)) {
		if slices.ContainsFunc(operatorsOwn, func(start string) bool { return strings.HasPrefix(name, start) }) {
			return fmt.Errorf("--env: %s cannot be set under the operator, which decides it from the IngressController", name)
		}
	}
	return nil
}

func swapObjects(s *swap.Swap, admission string) objects {
	name := swapName(s.Controller)
	all := read("base/ticket-keys.yaml", name)
	all.nameTicketKeys(name, s.Controller)
	all = append(all, prometheusRule(name, "router-internal-"+s.Controller, "monitoring/alerts.yaml", "swap/alerts.yaml"))

	namespace := &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: swap.Namespace}}
	pods := &metav1.LabelSelector{
		MatchLabels:      map[string]string{swap.ControllerLabel: s.Controller},
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: swap.Label, Operator: metav1.LabelSelectorOpDoesNotExist}},
	}
	rules := []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
	}}

	if admission == Policy || admission == BetaPolicy {
		policy := read("swap/policy.yaml", name)
		set(policy[0], admissionv1.MatchResources{
			NamespaceSelector: namespace, ObjectSelector: pods, ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: rules[0]}},
		}, "spec", "matchConstraints")
		variables, condition, mutation := s.Policy()
		set(policy[0], variables, "spec", "variables")
		set(policy[0], []admissionv1.MatchCondition{{Name: "known-layout", Expression: condition}}, "spec", "matchConditions")
		set(policy[0], []admissionv1.Mutation{{PatchType: admissionv1.PatchTypeJSONPatch, JSONPatch: &admissionv1.JSONPatch{Expression: mutation}}}, "spec", "mutations")
		for _, o := range policy {
			if admission == BetaPolicy {
				o.SetAPIVersion(admissionv1.GroupName + "/v1beta1")
			}
		}
		return append(all, policy...)
	}

	all = append(all, read("swap/webhook.yaml", name)...)
	configuration := all.find("MutatingWebhookConfiguration", name)
	hooks := get[[]admissionv1.MutatingWebhook](configuration, "webhooks")
	hooks[0].NamespaceSelector, hooks[0].ObjectSelector, hooks[0].Rules = namespace, pods, rules
	set(configuration, hooks, "webhooks")

	server := all.find("Deployment", name)
	containers := get[[]corev1.Container](server, "spec", "template", "spec", "containers")
	c := &containers[0]
	c.Image, c.Args = s.Image, []string{
		"webhook", fmt.Sprint("--listen=:", c.Ports[0].ContainerPort), "--certificate-dir=" + c.VolumeMounts[0].MountPath,
		"--swap=" + literal(string(must(json.Marshal(s)))),
	}
	set(server, containers, "spec", "template", "spec", "containers")
	return all
}
