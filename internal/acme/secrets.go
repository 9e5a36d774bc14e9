package acme

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/source/kube"
)

const (
	routerLabel = "zonerouter.io/acme-of"
	recordKey   = "record.json"
)

// Secrets is the [Store] that the routers of a shard share, in their own namespace.
type Secrets struct {
	secrets kube.OwnSecrets
	router  string
}

// NewSecrets returns the store of the routers with that name.
func NewSecrets(client *kube.Client, namespace, router string) *Secrets {
	return &Secrets{client.OwnSecrets(namespace, routerLabel+"="+router), router}
}

func (s *Secrets) prefix() string { return s.router + "-acme-" }

func (s *Secrets) entry(secretName string, secret *corev1.Secret) Entry {
	e := Entry{Name: strings.TrimPrefix(secretName, s.prefix())}
	if secret == nil {
		return e
	}
	// The decoder's own errors could quote a key.
	if e.Version = secret.ResourceVersion; json.Unmarshal(secret.Data[recordKey], &e.Record) != nil {
		e.Record, e.Err = Record{}, fmt.Errorf("the Secret %s is damaged", secretName)
	}
	return e.checked("the Secret " + secretName)
}

// List implements [Store].
func (s *Secrets) List(ctx context.Context) (entries []Entry, err error) {
	err = s.secrets.List(ctx, func(secret *corev1.Secret) { entries = append(entries, s.entry(secret.Name, secret)) })
	return entries, err
}

// Watch implements [Store].
func (s *Secrets) Watch(ctx context.Context, deliver func([]Entry), listed func(error)) {
	s.secrets.Watch(ctx, func(changed map[string]*corev1.Secret) {
		var entries []Entry
		for name, secret := range changed {
			entries = append(entries, s.entry(name, secret))
		}
		deliver(entries)
	}, listed)
}

// Get implements [Store].
func (s *Secrets) Get(ctx context.Context, name string) (Entry, error) {
	secret, err := s.secrets.Get(ctx, s.prefix()+name)
	return s.entry(s.prefix()+name, secret), err
}

// Put implements [Store].
func (s *Secrets) Put(ctx context.Context, e Entry) (string, error) {
	e.Record.Format = format
	data, err := json.Marshal(e.Record)
	if err != nil {
		return "", err
	}
	version, err := s.secrets.Put(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: s.prefix() + e.Name, ResourceVersion: e.Version, Labels: map[string]string{routerLabel: s.router}},
		Data:       map[string][]byte{recordKey: data},
	})
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) && e.Version != "" {
		return "", errConflict
	}
	return version, err
}

// Delete implements [Store].
func (s *Secrets) Delete(ctx context.Context, e Entry) error {
	return s.secrets.Delete(ctx, s.prefix()+e.Name, e.Version)
}
