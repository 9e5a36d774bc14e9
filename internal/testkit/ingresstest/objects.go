// Package ingresstest writes Ingresses and what they refer to, for files and for an
// API server alike, and makes requests of a router that serves them.
//
//	shop := Ingress("shop").Prefix("shop.test/cart", "cart").With("use-regex", "true")
//	client.Get("http://shop.test/cart").Want("200", "X-Pod: cart")
package ingresstest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// meta reads NAME, which is in the namespace default, or NAMESPACE/NAME.
func meta(name string) metav1.ObjectMeta {
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		return metav1.ObjectMeta{Namespace: namespace, Name: name}
	}
	return metav1.ObjectMeta{Namespace: "default", Name: name}
}

func encode(object metav1.Object) string {
	text, err := json.Marshal(object)
	if err != nil {
		panic(err) // These types always encode.
	}
	return string(text)
}

// Text is a manifest as it is written.
type Text string

func (t Text) String() string { return string(t) }

// Join returns manifests as one file.
func Join(manifests ...fmt.Stringer) string {
	var b strings.Builder
	for _, m := range manifests {
		fmt.Fprintf(&b, "---\n%s\n", m)
	}
	return b.String()
}

// Spec is an Ingress. Its methods return a changed copy.
type Spec struct{ object *networkingv1.Ingress }

// Ingress returns one of the class zonerouter.
func Ingress(name string) Spec {
	kind := metav1.TypeMeta{APIVersion: "networking.k8s.io/v1", Kind: "Ingress"}
	return Spec{&networkingv1.Ingress{TypeMeta: kind, ObjectMeta: meta(name)}}.Class("zonerouter")
}

func (s Spec) String() string { return encode(s.object) }

// Edit changes anything.
func (s Spec) Edit(edit func(*networkingv1.Ingress)) Spec {
	s.object = s.object.DeepCopy()
	edit(s.object)
	return s
}

// Class sets the class, or with "" removes it.
func (s Spec) Class(name string) Spec {
	return s.Edit(func(in *networkingv1.Ingress) {
		if in.Spec.IngressClassName = &name; name == "" {
			in.Spec.IngressClassName = nil
		}
	})
}

// Created gives it a year of birth, which only a file can.
func (s Spec) Created(year int) Spec {
	return s.Edit(func(in *networkingv1.Ingress) { in.CreationTimestamp = metav1.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) })
}

// With sets annotations, as names and values in turn. A name without a prefix gets that of ingress-nginx.
func (s Spec) With(pairs ...string) Spec {
	return s.Edit(func(in *networkingv1.Ingress) {
		for i := 0; i < len(pairs); i += 2 {
			name := pairs[i]
			if !strings.Contains(name, "/") {
				name = "nginx.ingress.kubernetes.io/" + name
			}
			metav1.SetMetaDataAnnotation(&in.ObjectMeta, name, pairs[i+1])
		}
	})
}

// backend reads SERVICE or SERVICE:PORT. The port is a name or a number, and by default 80.
func backend(to string) networkingv1.IngressBackend {
	name, port, _ := strings.Cut(to, ":")
	service := &networkingv1.IngressServiceBackend{Name: name}
	if number, err := strconv.ParseInt(cmp.Or(port, "80"), 10, 32); err == nil {
		service.Port.Number = int32(number)
	} else {
		service.Port.Name = port
	}
	return networkingv1.IngressBackend{Service: service}
}

// Path adds a rule for HOST/PATH. The host may be empty.
func (s Spec) Path(kind networkingv1.PathType, place, to string) Spec {
	host, path, _ := strings.Cut(place, "/")
	paths := []networkingv1.HTTPIngressPath{{Path: "/" + path, PathType: &kind, Backend: backend(to)}}
	return s.Edit(func(in *networkingv1.Ingress) {
		rule := networkingv1.IngressRule{Host: host}
		rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: paths}
		in.Spec.Rules = append(in.Spec.Rules, rule)
	})
}

// Prefix adds a path of that type.
func (s Spec) Prefix(place, to string) Spec { return s.Path(networkingv1.PathTypePrefix, place, to) }

// Exact adds a path of that type.
func (s Spec) Exact(place, to string) Spec { return s.Path(networkingv1.PathTypeExact, place, to) }

// Specific adds a path of the type ImplementationSpecific.
func (s Spec) Specific(place, to string) Spec {
	return s.Path(networkingv1.PathTypeImplementationSpecific, place, to)
}

// Default sets the default backend.
func (s Spec) Default(to string) Spec {
	return s.Edit(func(in *networkingv1.Ingress) { in.Spec.DefaultBackend = new(backend(to)) })
}

// TLS adds an entry.
func (s Spec) TLS(secret string, hosts ...string) Spec {
	return s.Edit(func(in *networkingv1.Ingress) {
		in.Spec.TLS = append(in.Spec.TLS, networkingv1.IngressTLS{SecretName: secret, Hosts: hosts})
	})
}

// Secret returns one with keys and values in turn.
func Secret(name string, pairs ...string) Text {
	s := &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: meta(name), Data: map[string][]byte{}}
	for i := 0; i < len(pairs); i += 2 {
		s.Data[pairs[i]] = []byte(pairs[i+1])
	}
	return Text(encode(s))
}

// Certificate returns a Secret that holds one.
func Certificate(name string, c *testpki.Cert) Text {
	return Secret(name, "tls.crt", c.CertPEM, "tls.key", c.KeyPEM)
}

// Users is the Secret users, and Alice the header with which its one user logs in.
var Users = Secret("users", "auth", "alice:$apr1$8sFt66rZ$eup.HOtZcQ/VrnApBM3rR/\n")

// Alice goes with [Users].
const Alice = "Authorization: Basic YWxpY2U6c2VjcmV0"

// Service returns one whose port 80, named web, leads to the pods.
func Service(name string, pods ...netip.AddrPort) Text {
	m := meta(name)
	text := fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s}, spec: {clusterIP: None, ports: [{name: web, port: 80}]}}", m.Namespace, m.Name)
	for i, pod := range pods {
		text += fmt.Sprintf(`
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {namespace: %s, name: %s-%d, labels: {kubernetes.io/service-name: %[2]s}}
addressType: IPv4
ports: [{name: web, port: %[4]d}]
endpoints: [{addresses: [%[5]s], targetRef: {kind: Pod, name: %[2]s-%[3]d}}]`, m.Namespace, m.Name, i, pod.Port(), pod.Addr())
	}
	return Text(text)
}
