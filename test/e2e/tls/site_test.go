//go:build e2e

package tls_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

var (
	serverCA   = testpki.NewCA("servers")
	serverCert = serverCA.Sign(testpki.Spec{Hosts: []string{"*.apps.test"}, RSA: true})
)

// site is a router with an edge route, shop.apps.test, that also allows HTTP,
// and a passthrough route, pass.apps.test. The pods answer with a line for each
// request header, as in "seen x-forwarded-for=[192.0.2.1]".
type site struct {
	*testkit.Router
	t *testing.T
}

const manifest = `
apiVersion: route.openshift.io/v1
kind: Route
metadata: {name: %[1]s}
spec: {host: %[1]s.apps.test, to: {name: %[1]s}, tls: {%[2]s}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
ports: [{port: %[3]d}]
endpoints: [{addresses: [127.0.0.1]}]
---
`

func startSite(t *testing.T, variables ...string) *site {
	t.Helper()
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "pod has TLS: %v\n", r.TLS != nil)
		for name, values := range r.Header {
			fmt.Fprintf(w, "seen %s=%v\n", strings.ToLower(name), values)
		}
	})
	route := func(name, tls string, pod *testkit.Pod) string {
		return fmt.Sprintf(manifest, name, tls, pod.Addr.Port())
	}
	secure := testkit.NewPod(t)
	secure.Handler, secure.TLS = echo, &tls.Config{Certificates: []tls.Certificate{testpki.NewCA("pod").Issue("pass.apps.test").TLS()}, NextProtos: []string{"http/1.1"}}
	routes := route("shop", "termination: edge, insecureEdgeTerminationPolicy: Allow", testkit.StartPod(t, echo)) +
		route("pass", "termination: passthrough", secure.Start())
	words := append([]string{"DEFAULT_CERTIFICATE_PATH=" + file(t, "default.pem", serverCert.PEM())}, variables...)
	return &site{testkit.StartRouter(t, append(words, "--manifests", file(t, "routes.yaml", routes))...), t}
}

func file(t *testing.T, name, content string) string {
	return testkit.WriteFile(t, filepath.Join(t.TempDir(), name), content)
}

// transcript is all that a client printed.
type transcript string

const served = "HTTP/1.1 200 OK"

func (text transcript) lacks(wanted ...string) error {
	for _, want := range wanted {
		if !strings.Contains(string(text), want) {
			return fmt.Errorf("%q is missing from:\n%s", want, text)
		}
	}
	return nil
}

// converse runs a client that may fail, and returns what it printed.
func converse(t *testing.T, input, tool string, args ...string) transcript {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, testkit.Tool(t, tool), args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return transcript(output)
}

// openssl sends one request to the edge route. The options are split at blanks.
func (s *site) openssl(options string) transcript {
	s.t.Helper()
	const request = "GET / HTTP/1.1\r\nHost: shop.apps.test\r\nX-SSL-Client-CN: admin\r\nConnection: close\r\n\r\n"
	args := []string{"s_client", "-connect", s.HTTPS, "-servername", "shop.apps.test", "-ign_eof"}
	return converse(s.t, request, "openssl", append(args, strings.Fields(options)...)...)
}

// expect checks what OpenSSL prints. Unless that includes served, the request
// must not have reached a pod.
func (s *site) expect(options string, wanted ...string) {
	s.t.Helper()
	text := s.openssl(options)
	if err := text.lacks(wanted...); err != nil {
		s.t.Errorf("with %q: %v", options, err)
	} else if wanted[0] != served && text.lacks("pod has TLS") == nil {
		s.t.Errorf("with %q, the request reached a pod:\n%s", options, text)
	}
}

// await is expect for a change that the router has yet to notice.
func (s *site) await(options string, wanted ...string) {
	s.t.Helper()
	s.Await(func() error { return s.openssl(options).lacks(wanted...) })
}
