package compile

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/source/object"
)

// Secret is what is known of a Secret or a ConfigMap.
type Secret struct {
	Exists bool
	// Err says why it cannot be read.
	Err  error
	Type corev1.SecretType
	// Data is shared, and must not be modified.
	Data map[string][]byte
	// Certificate and Key repeat the data of a Secret of the TLS type.
	Certificate, Key string
}

// secret is a Secret or a ConfigMap that exists, or that a route names, or both.
type secret struct {
	Secret
	object.Want
	users set[route]
	// known means that Secret is a source's word, and asked that the Fetcher follows it.
	known, asked bool
}

// Secret returns one of the route's own namespace. In a cluster it is read by
// the right to that one Secret.
func (r *Refs) Secret(name string) Secret {
	return r.read(object.Key{Kind: object.Secret, Namespace: r.route.id.Namespace, Name: name}, true)
}

// SecretIn returns any Secret. The caller judges whether the route may use it.
func (r *Refs) SecretIn(namespace, name string) Secret {
	return r.read(object.Key{Kind: object.Secret, Namespace: namespace, Name: name}, false)
}

// ConfigMap is [Refs.SecretIn] for a ConfigMap.
func (r *Refs) ConfigMap(namespace, name string) Secret {
	return r.read(object.Key{Kind: object.ConfigMap, Namespace: namespace, Name: name}, false)
}

func (r *Refs) read(key object.Key, alone bool) Secret {
	c := r.compiler
	s := c.secret(key)
	if !s.users.has(r.route) {
		s.users.add(r.route)
		r.route.secrets = append(r.route.secrets, s)
	}
	if !s.asked {
		s.Alone = alone
		c.touchedSecrets.add(s)
	}
	if !s.known && c.fetching {
		c.pending.add(r.route)
	}
	out := s.Secret
	if out.Type == corev1.SecretTypeTLS {
		out.Certificate, out.Key = string(out.Data[corev1.TLSCertKey]), string(out.Data[corev1.TLSPrivateKeyKey])
	}
	return out
}

func (c *Compiler) secret(key object.Key) *secret {
	if c.secrets[key] == nil {
		c.secrets[key] = &secret{Want: object.Want{Key: key}}
	}
	return c.secrets[key]
}

func (c *Compiler) applySecret(e *object.Event) {
	s := c.secret(e.Key)
	s.Secret, s.known = Secret{Exists: !e.Deleted, Err: e.Err}, !e.Deleted || e.Absent
	if m, ok := e.Object.(*corev1.ConfigMap); ok && s.Exists {
		s.Data = make(map[string][]byte, len(m.Data)+len(m.BinaryData))
		maps.Copy(s.Data, m.BinaryData)
		for name, value := range m.Data {
			s.Data[name] = []byte(value)
		}
	} else if e.Secret != nil && s.Exists {
		s.Type, s.Data = e.Secret.Type, e.Secret.Data
	}
	for r := range s.users.all {
		c.dirtyRoutes.add(r)
	}
	c.touchedSecrets.add(s)
}

// takeWants returns what routes have begun and ceased to refer to since the last call.
func (c *Compiler) takeWants() (wanted []object.Want, dropped []object.Key) {
	for s := range c.touchedSecrets.all {
		used := !s.users.empty()
		switch {
		case used && !s.asked:
			wanted = append(wanted, s.Want)
		case !used && s.asked:
			dropped = append(dropped, s.Want.Key)
		}
		if s.asked = used; !used && !s.Exists {
			delete(c.secrets, s.Want.Key)
		}
	}
	c.touchedSecrets = set[secret]{}
	return wanted, dropped
}

// Resolve returns the events and what fetch finds of the Secrets and ConfigMaps
// that their routes refer to. It is for those who read a cluster once.
func (cfg *Config) Resolve(events []object.Event, fetch func([]object.Want) []object.Event) []object.Event {
	quiet := *cfg
	quiet.Log, quiet.Fetcher = nil, askedLater{}
	c := New(quiet)
	for fresh := events; len(fresh) > 0; events = append(events, fresh...) {
		c.Apply(fresh...)
		c.Flush()
		wanted, _ := c.takeWants()
		fresh = fetch(wanted)
	}
	return events
}

// askedLater makes a compiler keep its wants for takeWants.
type askedLater struct{ object.Fetcher }
