//go:build e2e

package tls_test

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestReencryptWithoutADestinationCA(t *testing.T) {
	t.Parallel()
	system, routes := testpki.NewCA("system"), ""
	pods := map[string]*testkit.Pod{}
	for name, cert := range map[string]*testpki.Cert{
		"known":    system.Issue("known.default.svc"),
		"misnamed": system.Issue("else.default.svc"),
		"subject":  system.Sign(testpki.Spec{CommonName: "subject.default.svc"}),
		"stranger": serverCA.Issue("stranger.default.svc"),
		"excused":  serverCA.Issue("any.test"),
	} {
		pod := testkit.NewPod(t)
		pod.TLS = &tls.Config{Certificates: []tls.Certificate{cert.TLS()}}
		pods[name] = pod.Start()
		routes += fmt.Sprintf(manifest, name, "termination: reencrypt, insecureEdgeTerminationPolicy: Allow", pod.Addr.Port())
	}
	routes = strings.Replace(routes, "{name: excused}", `{name: excused, annotations: {zonerouter.io/insecure-skip-verify: "true"}}`, 1)
	words := []string{"SSL_CERT_FILE=" + file(t, "system.pem", system.CertPEM), "--manifests", file(t, "routes.yaml", routes)}

	careful := testkit.StartRouter(t, words...).Client(t, nil)
	for name, pod := range pods {
		want := name == "known" || name == "excused"
		if got := answers(careful, "http://"+name+".apps.test/"); got != want || (pod.Requests.Load() > 0) != want {
			t.Errorf("%s: served: %v, and the pod saw %d requests", name, got, pod.Requests.Load())
		}
	}
	careless := testkit.StartRouter(t, append(words, "--insecure-skip-destination-verify")...).Client(t, nil)
	for name := range pods {
		if !answers(careless, "http://"+name+".apps.test/") {
			t.Errorf("%s was verified", name)
		}
	}
}
