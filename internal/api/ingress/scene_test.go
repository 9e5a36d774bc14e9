package ingress_test

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/ingresstest"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// scene is a router on a file. Its Services a, b, c and other/x each have one pod of their name.
type scene struct {
	Client
	router   *routertest.Router
	file     string
	services string
	edits    int
}

func start(t *testing.T, manifests ...fmt.Stringer) *scene { return startWith(t, nil, manifests...) }

func startWith(t *testing.T, flags []string, manifests ...fmt.Stringer) *scene {
	t.Helper()
	s := &scene{file: filepath.Join(t.TempDir(), "ingresses.yaml")}
	for _, name := range []string{"a", "b", "c", "other/x"} {
		s.services += Join(Service(name, testkit.StartPod(t, Echo(filepath.Base(name))).Addr))
	}
	testkit.WriteFile(t, s.file, s.services+Join(manifests...))
	s.router = routertest.Start(t, routertest.Settings(append([]string{"--manifests", s.file}, flags...)))
	s.Client = Client{T: t, HTTP: s.router.Client}
	return s
}

// replace returns once these are served in place of the earlier manifests.
func (s *scene) replace(manifests ...fmt.Stringer) {
	s.T.Helper()
	s.edits++
	marker := fmt.Sprintf("edit-%d.marker.invalid", s.edits)
	testkit.WriteFile(s.T, s.file, s.services+Join(append(manifests, Ingress("marker").Prefix(marker, "a").With("temporal-redirect", "/"))...))
	s.Await("http://"+marker, "302")
}

// as returns a client that shows a certificate, whatever CAs the server names.
func (s *scene) as(c *testpki.Cert) Client {
	show := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(c.TLS()), nil }
	return Client{T: s.T, HTTP: s.router.Ports.Client(s.T, &tls.Config{InsecureSkipVerify: true, GetClientCertificate: show})}
}

// site returns an Ingress that leads all of NAME.test to the Service a.
func site(name string, annotations ...string) Spec {
	return Ingress(name).Prefix(name+".test", "a").With(annotations...)
}

func route(namespace, name string, year int, spec string) Text {
	return Text(fmt.Sprintf("{apiVersion: route.openshift.io/v1, kind: Route, metadata: {namespace: %s, name: %s, creationTimestamp: '%d-01-01T00:00:00Z'}, spec: {%s}}", namespace, name, year, spec))
}

func certificateFor(name string, hosts ...string) *testpki.Cert {
	return testpki.SelfSigned(testpki.Spec{CommonName: name, Hosts: hosts})
}

var basic = []string{"auth-type", "basic", "auth-secret", "users"}
