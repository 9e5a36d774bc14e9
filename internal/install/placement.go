package install

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation"
)

var selectorOperators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.In: metav1.LabelSelectorOpIn, selection.NotIn: metav1.LabelSelectorOpNotIn, selection.NotEquals: metav1.LabelSelectorOpNotIn,
	selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
	selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn,
}

func (p *plan) parsePlacement() error {
	if p.NodeSelector != "" {
		requirements, err := labels.ParseToRequirements(p.NodeSelector)
		if err != nil {
			return fmt.Errorf("--node-selector: %w", err)
		}
		p.selector = &metav1.LabelSelector{MatchLabels: map[string]string{}}
		for _, r := range requirements {
			operator, ok := selectorOperators[r.Operator()]
			if !ok {
				return fmt.Errorf("--node-selector: %s compares numbers, which is not supported", &r)
			}
			values := r.Values().List()
			if _, again := p.selector.MatchLabels[r.Key()]; operator == metav1.LabelSelectorOpIn && len(values) == 1 && !again {
				p.selector.MatchLabels[r.Key()] = values[0]
			} else {
				p.selector.MatchExpressions = append(p.selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: r.Key(), Operator: operator, Values: values})
			}
		}
	}
	for _, text := range p.Tolerations {
		rest, effect, _ := strings.Cut(text, ":")
		key, value, hasValue := strings.Cut(rest, "=")
		t := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Value: value, Effect: corev1.TaintEffect(effect)}
		if hasValue {
			t.Operator = corev1.TolerationOpEqual
		}
		if err := checkToleration("--toleration", t); err != nil {
			return err
		}
		p.tolerations = append(slices.Clip(p.tolerations), t)
	}
	return nil
}

func checkToleration(origin string, t corev1.Toleration) error {
	problems := validation.IsValidLabelValue(t.Value)
	if t.Key != "" || t.Operator != corev1.TolerationOpExists {
		problems = append(problems, validation.IsQualifiedName(t.Key)...)
	}
	if len(problems) > 0 {
		return refusal(origin, strings.TrimSuffix(t.Key+"="+t.Value, "="), problems)
	}
	if !slices.Contains([]corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}, t.Effect) {
		return fmt.Errorf("%s: the effect %q is not NoSchedule, PreferNoSchedule or NoExecute", origin, t.Effect)
	}
	return nil
}

// setPlacement says where routers run, and how many.
func (p *plan) setPlacement() error {
	if p.selector != nil {
		maps.Copy(p.pod.NodeSelector, p.selector.MatchLabels)
		if len(p.selector.MatchExpressions) > 0 && p.pod.Affinity == nil {
			p.pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}},
			}}
		}
		for _, e := range p.selector.MatchExpressions {
			// A Node needs to match only one term, so each gets the requirement.
			terms := p.pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
			for i := range terms {
				terms[i].MatchExpressions = append(terms[i].MatchExpressions,
					corev1.NodeSelectorRequirement{Key: e.Key, Operator: corev1.NodeSelectorOperator(e.Operator), Values: e.Values})
			}
		}
	}
	p.pod.Tolerations = append(p.pod.Tolerations, p.tolerations...)
	if p.Replicas != nil {
		set(p.workload(), *p.Replicas, "spec", "replicas")
	}
	// The new pod may have to wait for the old one's ports.
	if p.Workload == deployment && p.Publish == hostNetwork {
		set(p.workload(), map[string]int{"maxSurge": 0, "maxUnavailable": 1}, "spec", "strategy", "rollingUpdate")
	}
	return nil
}

const zoneLabel = "zonerouter.io/zone"

func (p *plan) zoneName(zone string) string {
	return p.objectName() + "-" + strings.NewReplacer(".", "-", "_", "-").Replace(strings.ToLower(zone))
}

// splitByZone gives each zone a Service, and so a workload: a Service can only
// select by label, and a pod does not have its Node's. The peers Service and the
// disruption budget go on covering them all.
func (p *plan) splitByZone() {
	workload, service := p.workload(), p.objects.find("Service", p.objectName())
	p.objects = slices.DeleteFunc(p.objects, func(o *object) bool { return o == workload || o == service })
	for _, zone := range p.Zones {
		w, s := workload.DeepCopy(), service.DeepCopy()
		for _, o := range (objects{w, s}) {
			o.SetName(p.zoneName(zone))
			set(o, zone, "metadata", "labels", zoneLabel)
		}
		set(w, zone, "spec", "selector", "matchLabels", zoneLabel)
		set(w, zone, "spec", "template", "metadata", "labels", zoneLabel)
		set(w, zone, "spec", "template", "spec", "nodeSelector", corev1.LabelTopologyZone)
		if p.Replicas != nil {
			set(w, int(*p.Replicas)/len(p.Zones), "spec", "replicas")
		}
		set(s, zone, "spec", "selector", zoneLabel)
		if p.Cloud == ibm {
			set(s, zone, "metadata", "annotations", "service.kubernetes.io/ibm-load-balancer-cloud-provider-zone")
		}
		p.objects = append(p.objects, s, w)
	}
	p.note("Each zone has a workload of its own, so an update replaces one router in every zone at once.")
}
