package cluster

import (
	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

const ingressRights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ingress}
rules:
- {apiGroups: ["", networking.k8s.io], resources: [ingresses, ingressclasses, secrets], verbs: [list, watch]}
- {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ingress}
roleRef: {kind: ClusterRole, name: ingress}
subjects: [{kind: User, name: "` + string(apiserver.Router) + `"}]
`

func (a app) ingresses() string { return a.path("/apis/networking.k8s.io/v1", "ingresses") }
func (a app) secrets() string   { return a.path("/api/v1", "secrets") }

func (a app) secret(tls *routev1.TLSConfig) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: a.meta(), Type: corev1.SecretTypeTLS, StringData: map[string]string{"tls.crt": tls.Certificate + tls.CACertificate, "tls.key": tls.Key}}
}

func ingressOf(route *routev1.Route) *networkingv1.Ingress {
	to := &networkingv1.IngressServiceBackend{Name: route.Spec.To.Name, Port: networkingv1.ServiceBackendPort{Number: 80}}
	rule := networkingv1.IngressRule{Host: route.Spec.Host}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{
		Paths: []networkingv1.HTTPIngressPath{{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{Service: to}}},
	}
	in := &networkingv1.Ingress{ObjectMeta: route.ObjectMeta, Spec: networkingv1.IngressSpec{IngressClassName: new("zonerouter"), Rules: []networkingv1.IngressRule{rule}}}
	if route.Spec.TLS != nil {
		in.Spec.TLS = []networkingv1.IngressTLS{{Hosts: []string{rule.Host}, SecretName: route.Name}}
	}
	return in
}
