package cutover

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/install/swap"
)

const podsPath = "/api/v1/namespaces/" + swap.Namespace + "/pods"

// ControllersPath lists the IngressControllers that the operator acts on.
const ControllersPath = "/apis/operator.openshift.io/v1/namespaces/openshift-ingress-operator/ingresscontrollers"

func (c *Cutover) deployment(ctx context.Context) (*appsv1.Deployment, error) {
	var d appsv1.Deployment
	if err := c.Client.Get(ctx, "/apis/apps/v1/namespaces/"+swap.Namespace+"/deployments/router-"+url.PathEscape(c.Controller), &d); err != nil {
		return nil, fmt.Errorf("cannot read the Deployment of the IngressController %q: %w", c.Controller, err)
	}
	return &d, nil
}

// pods returns the routers that have not been told to stop, those that are not
// ready first.
func (c *Cutover) pods(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := c.Client.Pods(ctx, swap.Namespace, swap.ControllerLabel+"="+c.Controller)
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	})
	rank := map[bool]int{true: 1}
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return rank[unready(&a) == nil] - rank[unready(&b) == nil] })
	return pods, err
}

// unready says why a pod takes no traffic, if it takes none.
func unready(pod *corev1.Pod) error {
	why := string(pod.Status.Phase)
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
		why = cmp.Or(condition.Message, why)
	}
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			why = cmp.Or(waiting.Message, waiting.Reason, why)
		}
	}
	return fmt.Errorf("the pod %s is not ready (%s)", pod.Name, why)
}

// crashed quotes the last words of a router that has been restarted.
func crashed(pod *corev1.Pod) error {
	for _, container := range pod.Status.ContainerStatuses {
		if last := container.LastTerminationState.Terminated; container.Name == swap.Container && last != nil {
			return fatal{fmt.Errorf("the router in the pod %s exited with %d: %.500s", pod.Name, last.ExitCode, cmp.Or(last.Message, last.Reason))}
		}
	}
	return nil
}

// checkWhole refuses to take a router away from a set that is already short of one.
func (c *Cutover) checkWhole(ctx context.Context, pods []corev1.Pod) error {
	d, err := c.deployment(ctx)
	if err != nil {
		return err
	}
	if want := int(*d.Spec.Replicas); len(pods) != want || want == 0 {
		return fmt.Errorf("the Deployment %s has %d pods and wants %d; wait until it has settled, with at least one", d.Name, len(pods), want)
	}
	if err := unready(&pods[0]); err != nil {
		return fmt.Errorf("%w; mend that first, or give --back", err)
	}
	if len(pods) == 1 {
		c.Say("There is only one router, so clients will see a gap while it is replaced.")
	}
	return nil
}

// replace removes a pod, and returns the name of its successor once that is ready.
func (c *Cutover) replace(ctx context.Context, old *corev1.Pod, revision string) (name string, err error) {
	before, err := c.pods(ctx)
	if err != nil {
		return "", err
	}
	c.Say("Replacing the pod %s.", old.Name)
	if err := c.await(ctx, c.Timeout, func() error { return c.remove(ctx, old) }); err != nil {
		return "", err
	}
	err = c.await(ctx, c.Timeout, func() error {
		pods, err := c.pods(ctx)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
			return !slices.ContainsFunc(before, func(known corev1.Pod) bool { return known.UID == pod.UID })
		})
		if i < 0 {
			return fmt.Errorf("no pod has been made in place of %s", old.Name)
		}
		pod := &pods[i]
		if name = pod.Name; pod.Labels[swap.Label] != revision {
			return fatal{fmt.Errorf("the new pod %s was not admitted as the dry run was", name)}
		}
		// On the host network it may need the old one's ports, for up to an hour.
		if pod.Spec.NodeName == "" && c.Client.Get(ctx, podsPath+"/"+old.Name, new(metav1.PartialObjectMetadata)) == nil {
			return excused{fmt.Errorf("the pod %s has no Node while %s finishes its connections", name, old.Name)}
		}
		if err := unready(pod); err != nil {
			return cmp.Or(crashed(pod), err)
		}
		return nil
	})
	if err == nil {
		c.Say("The pod %s is ready.", name)
	}
	return name, err
}

// remove keeps to the disruption budget, unless the pod serves nobody.
func (c *Cutover) remove(ctx context.Context, pod *corev1.Pod) (err error) {
	if unready(pod) != nil {
		err = c.Client.Delete(ctx, podsPath+"/"+pod.Name)
	} else {
		err = c.Client.Create(ctx, podsPath+"/"+pod.Name+"/eviction", &policyv1.Eviction{
			TypeMeta: metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"}, ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		}, nil)
	}
	switch {
	case err == nil || apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err):
		return fatal{err}
	}
	return fmt.Errorf("the pod %s cannot be removed: %w", pod.Name, err)
}

// verify returns once a pod has been healthy for soak on end.
func (c *Cutover) verify(ctx context.Context, name string, soak time.Duration) error {
	if soak > 0 {
		c.Say("Watching it for %s.", soak)
	}
	since, lastGood := time.Now(), time.Now()
	err := c.await(ctx, c.Timeout+soak, func() error {
		if err := c.checkHealth(ctx, name, soak > 0); err != nil {
			if since = time.Now(); since.Sub(lastGood) > maxSickness {
				return fatal{err}
			}
			return err
		}
		lastGood = time.Now()
		if time.Since(since) < soak {
			return fmt.Errorf("the pod %s is healthy, but has not yet been so for %s", name, soak)
		}
		return nil
	})
	if err == nil {
		c.Say("The pod %s is healthy, and the operator finds nothing worse than before.", name)
	}
	return err
}

// checkHealth forgives a restart unless the pod is fresh.
func (c *Cutover) checkHealth(ctx context.Context, name string, fresh bool) error {
	var pod corev1.Pod
	if err := c.Client.Get(ctx, podsPath+"/"+name, &pod); err != nil {
		return err
	}
	if err := crashed(&pod); err != nil && fresh {
		return err
	}
	if err := unready(&pod); err != nil {
		return err
	}
	if _, err := c.Client.AskRouter(ctx, &pod, "/healthz/zone"); err != nil {
		return fmt.Errorf("the pod %s fails /healthz/zone: %w", name, err)
	}
	conditions, err := c.conditions(ctx)
	for _, now := range conditions {
		if was, ok := c.healthy[now.Type]; ok && string(now.Status) != was {
			return fmt.Errorf("the IngressController's condition %s has become %s: %s", now.Type, now.Status, now.Message)
		}
	}
	return err
}

func (c *Cutover) conditions(ctx context.Context) ([]metav1.Condition, error) {
	var controller struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err := c.Client.Get(ctx, ControllersPath+"/"+url.PathEscape(c.Controller), &controller); err != nil {
		return nil, fmt.Errorf("cannot read the IngressController %q: %w", c.Controller, err)
	}
	return controller.Status.Conditions, nil
}

func (c *Cutover) goodConditions(ctx context.Context) (map[string]string, error) {
	good := map[string]string{"Available": "True", "Degraded": "False", "CanaryChecksSucceeding": "True"}
	conditions, err := c.conditions(ctx)
	found := map[string]string{}
	for _, now := range conditions {
		if good[now.Type] == string(now.Status) {
			found[now.Type] = good[now.Type]
		}
	}
	return found, err
}
