package kube

import (
	"bytes"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	sharedTimeout = 10 * time.Second
	// sharedTries allows for routers that write at the same moment. The loser of one
	// race usually finds nothing left to change.
	sharedTries = 3
)

// ChangeSecret replaces one value of an existing Secret by what change makes of
// it, and returns the outcome. It writes only if that differs.
func (c *Client) ChangeSecret(ctx context.Context, namespace, name, key string, change func(old []byte) []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, sharedTimeout)
	defer cancel()
	q := query{resource: secrets, namespace: namespace}
	for try := 1; ; try++ {
		secret := new(corev1.Secret)
		if err := c.rest.Get().AbsPath(q.prefix()).Namespace(namespace).Resource(q.plural).Name(name).Do(ctx).Into(secret); err != nil {
			return nil, c.explain(err, "get "+name+" of the", q)
		}
		value := change(secret.Data[key])
		if bytes.Equal(value, secret.Data[key]) {
			return value, nil
		}
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[key] = value
		err := c.rest.Put().AbsPath(q.prefix()).Namespace(namespace).Resource(q.plural).Name(name).Body(secret).Do(ctx).Error()
		if !apierrors.IsConflict(err) || try == sharedTries {
			return value, c.explain(err, "update "+name+" of the", q)
		}
	}
}
