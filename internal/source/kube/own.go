package kube

import (
	"bytes"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	sharedTimeout = 10 * time.Second
	// sharedTries allows for routers that write at the same moment. The loser of one
	// race usually finds nothing left to change.
	sharedTries = 3
)

// OwnSecrets are Secrets that the routers make for themselves.
type OwnSecrets struct {
	client *Client
	query  query
}

// OwnSecrets returns those of a namespace that match a label selector.
func (c *Client) OwnSecrets(namespace, selector string) OwnSecrets {
	return OwnSecrets{c, query{resource: secrets, namespace: namespace, labels: selector}}
}

// List visits them all.
func (s OwnSecrets) List(ctx context.Context, visit func(*corev1.Secret)) error {
	_, err := s.client.list(ctx, s.query, func(o metav1.Object) { visit(o.(*corev1.Secret)) })
	return err
}

// Watch delivers them by name until ctx is done, a deleted one as nil. It calls
// listed whenever it has become current, or has failed to.
func (s OwnSecrets) Watch(ctx context.Context, deliver func(map[string]*corev1.Secret), listed func(error)) {
	m := &mirror{client: s.client, query: s.query, maxPause: retryPause}
	m.deliver = func(changes []change) {
		changed := map[string]*corev1.Secret{}
		for _, c := range changes {
			changed[c.id.Name], _ = c.object.(*corev1.Secret)
		}
		deliver(changed)
	}
	m.contactChanged = func() {
		if c := m.state(); c.lost.IsZero() || c.err != nil {
			listed(c.err)
		}
	}
	m.run(ctx)
}

func (s OwnSecrets) request(verb string) *rest.Request {
	return s.client.rest.Verb(verb).AbsPath(s.query.prefix()).Namespace(s.query.namespace).Resource(s.query.plural).Timeout(sharedTimeout)
}

// Get returns nil if there is none of that name.
func (s OwnSecrets) Get(ctx context.Context, name string) (*corev1.Secret, error) {
	secret := new(corev1.Secret)
	switch err := s.request("GET").Name(name).Do(ctx).Into(secret); {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, s.client.explain(err, "get", s.query)
	}
	return secret, nil
}

// Put replaces the version that secret names, or without one creates it.
func (s OwnSecrets) Put(ctx context.Context, secret *corev1.Secret) (version string, err error) {
	request, verb, stored := s.request("POST"), "create", new(corev1.Secret)
	if secret.ResourceVersion != "" {
		request, verb = s.request("PUT").Name(secret.Name), "update"
	}
	if err = request.Body(secret).Do(ctx).Into(stored); apierrors.IsForbidden(err) {
		err = s.client.explain(err, verb, s.query)
	}
	return stored.ResourceVersion, err
}

// Delete deletes one, provided that it is still at that version.
func (s OwnSecrets) Delete(ctx context.Context, name, version string) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &version}}
	return s.request("DELETE").Name(name).Body(options).Do(ctx).Error()
}

// ChangeSecret replaces one value of an existing Secret by what change makes of
// it, and returns the outcome. It writes only if that differs.
func (c *Client) ChangeSecret(ctx context.Context, namespace, name, key string, change func(old []byte) []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, sharedTimeout)
	defer cancel()
	s := c.OwnSecrets(namespace, "")
	for try := 1; ; try++ {
		secret := new(corev1.Secret)
		if err := s.request("GET").Name(name).Do(ctx).Into(secret); err != nil {
			return nil, c.explain(err, "get "+name+" of the", s.query)
		}
		value := change(secret.Data[key])
		if bytes.Equal(value, secret.Data[key]) {
			return value, nil
		}
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[key] = value
		err := s.request("PUT").Name(name).Body(secret).Do(ctx).Error()
		if !apierrors.IsConflict(err) || try == sharedTries {
			return value, c.explain(err, "update "+name+" of the", s.query)
		}
	}
}
