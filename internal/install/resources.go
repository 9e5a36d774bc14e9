package install

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// resources returns those that the flags give. usual is the memory that the
// router asks for otherwise.
func (o *Options) resources(usual *resource.Quantity) (corev1.ResourceRequirements, error) {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, given := range []struct {
		flag, text, example string
		list                corev1.ResourceList
		name                corev1.ResourceName
	}{
		{"--cpu", o.CPU, "500m", r.Requests, corev1.ResourceCPU},
		{"--memory", o.Memory, "512Mi", r.Requests, corev1.ResourceMemory},
		{"--memory-limit", o.MemoryLimit, "1Gi", r.Limits, corev1.ResourceMemory},
	} {
		if given.text == "" {
			continue
		}
		amount, err := resource.ParseQuantity(given.text)
		if err != nil || amount.Sign() <= 0 {
			return r, fmt.Errorf("%s: %q is not an amount such as %s", given.flag, given.text, given.example)
		}
		if given.name == corev1.ResourceMemory && amount.Value() < 1<<20 {
			return r, fmt.Errorf("%s: %s means %g bytes; write an amount such as %s", given.flag, given.text, amount.AsApproximateFloat64(), given.example)
		}
		given.list[given.name] = amount
	}
	if o.Memory != "" {
		usual = r.Requests.Memory()
	}
	if o.MemoryLimit != "" && r.Limits.Memory().Cmp(*usual) < 0 {
		return r, fmt.Errorf("--memory-limit: %s is less than the request of %s; lower that with --memory", o.MemoryLimit, usual)
	}
	return r, nil
}

func (p *plan) setResources() error {
	r := &p.container().Resources
	given, err := p.resources(r.Requests.Memory())
	maps.Copy(r.Requests, given.Requests)
	r.Limits = given.Limits
	return err
}
