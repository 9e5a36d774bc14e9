package swap

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
)

// maxReview is more than the API server takes for one object.
const maxReview = 4 << 20

// ServeHTTP answers an AdmissionReview. It never refuses a pod.
func (s *Swap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReview)).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body is not an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if steps, err := s.patch(review.Request.Object.Raw); err != nil {
		review.Response.Warnings = []string{"zonerouter leaves this pod as it is: " + err.Error()}
	} else {
		review.Response.Patch, review.Response.PatchType = encode(steps), new(admissionv1.PatchTypeJSONPatch)
	}
	review.Request = nil
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(encode(review)) // The API server sees any failure.
}

// item is a member of a list, kept as it came so that no newer field is lost.
type item struct {
	name string
	json.RawMessage
}

func (i *item) UnmarshalJSON(text []byte) error {
	var head struct{ Name string }
	err := json.Unmarshal(text, &head)
	i.name, i.RawMessage = head.Name, slices.Clone(text)
	return err
}

func without(items []item, names []string) []item {
	return slices.DeleteFunc(append([]item{}, items...), func(i item) bool { return slices.Contains(names, i.name) })
}

// patch checks each path that it adds to, because the API server refuses a pod
// whose patch does not apply, whatever the failure policy.
func (s *Swap) patch(text []byte) (steps []operation, err error) {
	var pod corev1.Pod
	var lists struct {
		Spec struct {
			InitContainers []item
			Containers     []struct{ Env []item }
		}
	}
	if err := json.Unmarshal(text, &pod); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &lists); err != nil {
		return nil, err
	}
	if pod.Labels[ControllerLabel] != s.Controller || pod.Labels[Label] != "" {
		return nil, fmt.Errorf("it is no stock router of the IngressController %s", s.Controller)
	}
	index := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == Container })
	if index < 0 {
		return nil, fmt.Errorf("it has no container named %s", Container)
	}
	c, router := pod.Spec.Containers[index], fmt.Sprint("/spec/containers/", index)
	for _, init := range pod.Spec.InitContainers {
		if init.Name == sidecar {
			c.Resources = init.Resources
			steps = append(steps, add(router+"/resources", c.Resources))
		}
	}
	if len(c.Command)+len(c.Args) > 0 || len(c.Env) == 0 || len(c.VolumeMounts) == 0 || len(pod.Spec.Volumes) == 0 ||
		len(c.Resources.Requests) == 0 && len(s.Resources.Requests) > 0 {
		return nil, fmt.Errorf("its container %s is laid out in a way that this version does not know", Container)
	}

	added, removed := s.variables(pod.Spec.HostNetwork)
	env := without(lists.Spec.Containers[index].Env, removed)
	for _, v := range added {
		env = append(env, item{v.Name, encode(v)})
	}
	steps = append(steps, add("/spec/initContainers", without(lists.Spec.InitContainers, haproxyContainers)), add(router+"/env", env))
	return append(steps, s.fixed(router)...), nil
}
