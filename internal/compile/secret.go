package compile

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

// Secret is what is known of a Secret.
type Secret struct {
	Exists bool
	// Err says why it cannot be read.
	Err  error
	Type corev1.SecretType
	// Certificate and Key are kept only from a Secret of the TLS type.
	Certificate, Key string
}

// secret is a Secret that exists, or that a route names, or both.
type secret struct {
	Secret
	id    table.ID
	users set[route]
}

// Secret returns one of the route's own namespace.
func (r *Refs) Secret(name string) Secret {
	s := r.compiler.secret(table.ID{Namespace: r.route.id.Namespace, Name: name})
	s.users.add(r.route)
	r.route.secrets = append(r.route.secrets, s)
	return s.Secret
}

func (c *Compiler) secret(id table.ID) *secret {
	if c.secrets[id] == nil {
		c.secrets[id] = &secret{id: id}
	}
	return c.secrets[id]
}

func (c *Compiler) pruneSecret(s *secret) {
	if !s.Exists && s.users.empty() {
		delete(c.secrets, s.id)
	}
}

func (c *Compiler) applySecret(id table.ID, e *object.Event) {
	s := c.secret(id)
	if s.Secret = (Secret{Exists: !e.Deleted, Err: e.Err}); s.Exists && s.Err == nil {
		if s.Type = e.Secret.Type; s.Type == corev1.SecretTypeTLS {
			s.Certificate, s.Key = string(e.Secret.Data[corev1.TLSCertKey]), string(e.Secret.Data[corev1.TLSPrivateKeyKey])
		}
	}
	for r := range s.users.all() {
		c.dirtyRoutes.add(r)
	}
	c.pruneSecret(s)
}
