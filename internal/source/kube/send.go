package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

// Get decodes the JSON at a path, such as /api/v1/namespaces, into out.
func (c *Client) Get(ctx context.Context, path string, out any) error {
	body, err := send(ctx, c.rest.Get().RequestURI(path))
	if err != nil {
		return err
	}
	return json.Unmarshal(body, out)
}

// Write sends a request with a body, which may be nil, to a path.
func (c *Client) Write(ctx context.Context, method, path, contentType string, body []byte) error {
	_, err := send(ctx, c.rest.Verb(method).RequestURI(path).SetHeader("Content-Type", contentType).Body(body))
	return err
}

// PatchStatus merges a status into an object of a registered kind, provided that
// it still has that resourceVersion.
func (c *Client) PatchStatus(ctx context.Context, key object.Key, resourceVersion string, status any) error {
	body, err := json.Marshal(map[string]any{"metadata": map[string]string{"resourceVersion": resourceVersion}, "status": status})
	if err != nil {
		return err
	}
	r, scope := resourceOf(key.Kind), ""
	if key.Namespace != "" {
		scope = "namespaces/" + key.Namespace
	}
	for i := range r.versions {
		r.served.Store(int32(i))
		err = c.Patch(ctx, path.Join(r.prefix(), scope, r.plural, key.Name, "status"), types.MergePatchType, body)
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	return c.explain(err, "patch", query{resource: &resource{group: r.group, plural: r.plural + "/status"}, namespace: key.Namespace})
}

// Create posts an object to a path. It decodes the answer into created, unless that is nil.
func (c *Client) Create(ctx context.Context, path string, object, created runtime.Object) error {
	body, err := json.Marshal(object)
	if err == nil {
		body, err = send(ctx, c.rest.Post().RequestURI(path).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
	}
	if err != nil || created == nil {
		return err
	}
	return json.Unmarshal(body, created)
}

// Patch changes the object at a path.
func (c *Client) Patch(ctx context.Context, path string, kind types.PatchType, patch []byte) error {
	return c.Write(ctx, http.MethodPatch, path, string(kind), patch)
}

// Delete deletes the object at a path.
func (c *Client) Delete(ctx context.Context, path string) error {
	_, err := send(ctx, c.rest.Delete().RequestURI(path))
	return err
}

// Pods lists those of a namespace that match a label selector.
func (c *Client) Pods(ctx context.Context, namespace, selector string) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := c.Get(ctx, "/api/v1/namespaces/"+url.PathEscape(namespace)+"/pods?labelSelector="+url.QueryEscape(selector), &list)
	return list.Items, err
}

// AskRouter gets a path of a router's stats port through the API server, which
// passes on no credentials.
func (c *Client) AskRouter(ctx context.Context, pod *corev1.Pod, path string) ([]byte, error) {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == "metrics" {
				proxy := fmt.Sprintf("/api/v1/namespaces/%s/pods/%s:%d/proxy", pod.Namespace, pod.Name, port.ContainerPort)
				return send(ctx, c.rest.Get().RequestURI(proxy+path).MaxRetries(0))
			}
		}
	}
	return nil, fmt.Errorf("the pod %s has no port named metrics", pod.Name)
}

func send(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Timeout(requestTimeout).Do(ctx)
	body, _ := result.Raw() // Error has the server's own words.
	return body, result.Error()
}
