package kube

import (
	"context"
	"net/http"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

// Write sends a request with a body, which may be nil, to a path such as /api/v1/namespaces.
func (c *Client) Write(ctx context.Context, method, path, contentType string, body []byte) error {
	return c.rest.Verb(method).RequestURI(path).SetHeader("Content-Type", contentType).SetHeader("Accept", runtime.ContentTypeJSON).
		Body(body).Timeout(requestTimeout).Do(ctx).Error()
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
		err = c.Write(ctx, http.MethodPatch, path.Join(r.prefix(), scope, r.plural, key.Name, "status"), string(types.MergePatchType), body)
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	return c.explain(err, "patch", query{resource: &resource{group: r.group, plural: r.plural + "/status"}, namespace: key.Namespace})
}
