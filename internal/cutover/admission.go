package cutover

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/zonerouter/zonerouter/internal/install"
	"github.com/zonerouter/zonerouter/internal/install/swap"
	"github.com/zonerouter/zonerouter/internal/source/kube"
)

// BestAdmission returns a policy if the cluster has those, and else the webhook.
func BestAdmission(ctx context.Context, client *kube.Client) (string, error) {
	for _, way := range []struct{ version, name string }{{"v1", install.Policy}, {"v1beta1", install.BetaPolicy}} {
		var list metav1.APIResourceList
		if err := client.Get(ctx, "/apis/admissionregistration.k8s.io/"+way.version, &list); err != nil && !apierrors.IsNotFound(err) {
			return "", fmt.Errorf("cannot ask the cluster whether it has MutatingAdmissionPolicy (%w); choose with --admission", err)
		}
		if slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == "MutatingAdmissionPolicy" }) {
			return way.name, nil
		}
	}
	return install.Webhook, nil
}

func pathOf(o *unstructured.Unstructured) string {
	resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	folder := "/apis/" + o.GetAPIVersion()
	if resource.Group == "" {
		folder = "/api/v1"
	}
	if o.GetNamespace() != "" {
		folder += "/namespaces/" + o.GetNamespace()
	}
	return path.Join(folder, resource.Resource, o.GetName())
}

// admit applies the objects, and returns once the API server acts on them.
func (c *Cutover) admit(ctx context.Context, to *install.Swapping) error {
	for _, o := range to.Objects {
		body, err := o.MarshalJSON()
		if err == nil {
			err = c.Client.Patch(ctx, pathOf(o)+"?fieldManager=zonerouter&force=true", types.ApplyYAMLPatchType, body)
		}
		if apierrors.IsNotFound(err) && o.GetKind() == "PrometheusRule" {
			c.Say("The cluster has no PrometheusRules, so it gets no alerts.")
		} else if err != nil {
			return fmt.Errorf("cannot apply the %s %s: %w", o.GetKind(), o.GetName(), err)
		}
	}
	for _, o := range to.Objects {
		if o.GetKind() == "Deployment" {
			if err := c.await(ctx, c.Timeout, func() error { return c.checkRolledOut(ctx, o) }); err != nil {
				return err
			}
		}
	}
	if err := c.prune(ctx, to.Objects); err != nil {
		return err
	}
	if err := c.awaitAdmission(ctx, to.Revision); err != nil {
		return err
	}
	c.Say("New pods run zonerouter: the API server has swapped one in a dry run.")
	return nil
}

// checkRolledOut fails while a webhook with an earlier swap may still answer.
func (c *Cutover) checkRolledOut(ctx context.Context, webhook *unstructured.Unstructured) error {
	var d appsv1.Deployment
	if err := c.Client.Get(ctx, pathOf(webhook), &d); err != nil {
		return err
	}
	if s := d.Status; s.ObservedGeneration < d.Generation || s.UpdatedReplicas < s.Replicas || s.AvailableReplicas == 0 {
		return fmt.Errorf("the webhook, the Deployment %s, has not rolled out; see whether its pods can pull the image", d.Name)
	}
	return nil
}

// prune deletes whatever an earlier run may have applied, but for the objects to keep.
func (c *Cutover) prune(ctx context.Context, keep []*unstructured.Unstructured) error {
	// Each version of a policy's API holds the same object.
	kept := map[string]bool{}
	for _, o := range keep {
		kept[o.GetKind()+"/"+o.GetName()] = true
	}
	for _, o := range install.EverySwapObject(c.Controller) {
		if kept[o.GetKind()+"/"+o.GetName()] {
			continue
		}
		if err := c.Client.Delete(ctx, pathOf(o)); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot delete the %s %s: %w", o.GetKind(), o.GetName(), err)
		}
	}
	return nil
}

// awaitAdmission has the operator's pod admitted in dry runs, until it comes out
// with the revision several times in a row: each API server learns for itself.
func (c *Cutover) awaitAdmission(ctx context.Context, revision string) error {
	const runs = 3
	streak := 0
	return c.await(ctx, c.Timeout+runs*pollInterval, func() error {
		d, err := c.deployment(ctx)
		if err != nil {
			return err
		}
		pod, stockPod := &corev1.Pod{}, &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
		stockPod.GenerateName = d.Name + "-"
		err = c.Client.Create(ctx, podsPath+"?dryRun=All", stockPod, pod)
		switch streak++; {
		case err != nil:
			streak = 0
			return fmt.Errorf("the dry run of a router pod fails: %w", err)
		case pod.Labels[swap.Label] != revision && revision == stock:
			streak = 0
			return errors.New("the API server still swaps new pods")
		case pod.Labels[swap.Label] != revision:
			streak = 0
			return errors.New("the API server does not swap new pods; it cannot reach the webhook, or this version does not know the operator's pod")
		case streak < runs:
			return errors.New("not every API server may have caught up")
		}
		return nil
	})
}
