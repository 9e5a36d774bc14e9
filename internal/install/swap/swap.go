// Package swap turns a pod of OpenShift's ingress operator into one of ours, as
// the API server admits it. The operator compares Deployments and not pods, so
// it never undoes that.
//
// A [Swap] is one JSON patch, which applies whole or not at all. It is written
// twice, and a test holds the two together: [Swap.Policy] in CEL for a
// MutatingAdmissionPolicy, and [Swap.ServeHTTP] in Go for a webhook.
package swap

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const (
	// Namespace is where the operator runs its routers.
	Namespace = "openshift-ingress"
	// ControllerLabel holds the name of a router pod's IngressController.
	ControllerLabel = "ingresscontroller.operator.openshift.io/deployment-ingresscontroller"
	// Label holds the [Swap.Revision] that a pod was swapped by.
	Label = "zonerouter.io/swap"
	// Container is the name of the router's container.
	Container = "router"
	// SingleEntry is set on the host network, unless [Swap.Env] names it.
	SingleEntry = "ZONEROUTER_SINGLE_ENTRY"

	// sidecar runs HAProxy from OpenShift 4.23 on, and asks for the resources
	// that the router's container asked for until then.
	sidecar  = "haproxy"
	stateDir = "/var/lib/zonerouter"
)

// haproxyContainers are the init containers that only HAProxy needs.
var haproxyContainers = []string{"init-router", sidecar}

// Swap says what to put in place of one IngressController's routers.
type Swap struct {
	Controller string `json:"controller"`
	Image      string `json:"image"`
	// Env beats the operator's variables. An empty value removes one.
	Env       map[string]string           `json:"env,omitempty"`
	Resources corev1.ResourceRequirements `json:"resources"`
}

// Revision differs between swaps that give different pods. It survives the way
// to the webhook, as JSON, on which an empty list and none become the same.
func (s *Swap) Revision() string {
	sum := sha256.Sum256(encode(s))
	return hex.EncodeToString(sum[:5])
}

func encode[T any](value T) json.RawMessage {
	text, err := json.Marshal(value)
	utilruntime.Must(err) // Only strings and Kubernetes' types get here.
	return text
}

// variables returns those to add, and the names of those to take out first.
func (s *Swap) variables(hostNetwork bool) (added []corev1.EnvVar, removed []string) {
	// On the host network a pod's host name is its Node's, which is no help in
	// finding the pod, and so its zone.
	added = []corev1.EnvVar{{Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}}}
	env := map[string]string{"ZONEROUTER_STATE_DIR": stateDir}
	if hostNetwork {
		env[SingleEntry] = "true"
	}
	maps.Copy(env, s.Env)
	names := slices.Sorted(maps.Keys(env))
	for _, name := range names {
		if env[name] != "" {
			added = append(added, corev1.EnvVar{Name: name, Value: env[name]})
		}
	}
	return added, append(names, "POD_NAME")
}

// operation is a step of a JSON patch. "add" also replaces.
type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

func add[T any](path string, value T) operation { return operation{"add", path, encode(value)} }

// fixed returns the steps that are the same for every pod. They come last.
// router is the path of the router's container.
func (s *Swap) fixed(router string) []operation {
	const volume = "zonerouter-state"
	steps := []operation{
		add("/metadata/labels/zonerouter.io~1swap", s.Revision()),
		add("/spec/volumes/-", corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}),
		add(router+"/volumeMounts/-", corev1.VolumeMount{Name: volume, MountPath: stateDir}),
		add(router+"/image", s.Image),
	}
	for _, name := range slices.Sorted(maps.Keys(s.Resources.Requests)) {
		steps = append(steps, add(router+"/resources/requests/"+string(name), s.Resources.Requests[name]))
	}
	if len(s.Resources.Limits) > 0 {
		steps = append(steps, add(router+"/resources/limits", s.Resources.Limits))
	}
	return steps
}
