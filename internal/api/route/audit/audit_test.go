package audit

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/api/gateway"
	"github.com/zonerouter/zonerouter/internal/api/route"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/source/files"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/tls/certs"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func newInput() *Input {
	gateways := &gateway.API{Config: gateway.Config{Controller: "example.com/ours"}}
	return &Input{
		Compile: compile.Config{APIs: []compile.API{&route.API{}, direct.API{}, gateways}, AllowLoopback: true}, Name: "public", Zoned: true, Now: time.Now(),
		Router: Identity{Namespace: "openshift-ingress", ServiceAccount: "router", Labels: map[string]string{"app": "zonerouter"}},
	}
}

func auditFile(t *testing.T, in *Input, path string) *Report {
	t.Helper()
	if err := in.ReadFiles(files.Config{Paths: []string{path}, Domain: "apps.test"}); err != nil {
		t.Fatal(err)
	}
	return Run(in)
}

// TestFindings audits each file in testdata. A comment "#! severity Code: text"
// marks each line that must get a finding, and no other line may get one.
func TestFindings(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := map[int]string{}
			for _, f := range auditFile(t, newInput(), path).Findings {
				if got[f.Line] != "" {
					t.Errorf("line %d has a second finding: %+v", f.Line, f)
				}
				got[f.Line] = fmt.Sprintf("%s %s: %s", f.Severity, f.Code, f.Message)
			}
			for i, line := range strings.Split("\n"+string(text), "\n") {
				_, want, _ := strings.Cut(line, "#! ")
				kind, phrase, _ := strings.Cut(want, ": ")
				if (want == "") != (got[i] == "") || !strings.HasPrefix(got[i], kind) || !strings.Contains(got[i], phrase) {
					t.Errorf("line %d: got %q, want %q", i, got[i], want)
				}
			}
		})
	}
}

func findings(r *Report) string {
	var lines []string
	for _, f := range r.Findings {
		lines = append(lines, strings.TrimSpace(f.Severity+" "+f.Code+" "+f.Route))
	}
	return strings.Join(lines, "\n")
}

func TestCertificates(t *testing.T) {
	ca := testpki.NewCA("root")
	ending := func(host string, days int) *testpki.Cert {
		return ca.Sign(testpki.Spec{Hosts: []string{host}, Edit: func(c *x509.Certificate) {
			c.NotBefore, c.NotAfter = time.Now().AddDate(-1, 0, 0), time.Now().AddDate(0, 0, days)
		}})
	}
	text := `{kind: EndpointSlice, apiVersion: discovery.k8s.io/v1, metadata: {name: web, labels: {kubernetes.io/service-name: web}},
  addressType: IPv4, ports: [{port: 80}], endpoints: [{addresses: [10.0.0.1]}]}`
	add := func(name, spec, tls string, args ...any) {
		text += fmt.Sprintf("\n---\n{kind: Route, apiVersion: v1, metadata: {name: %s}, spec: {%s, to: {name: web}, tls: {%s}}}", name, spec, fmt.Sprintf(tls, args...))
	}
	add("good", "host: a.test", "certificate: %q", ending("*.test", 31).PEM())
	add("sibling", "host: a.test, path: /b", "")
	add("soon", "host: b.test", "certificate: %q", ending("b.test", 29).PEM())
	add("ended", "host: c.test", "certificate: %q", ending("c.test", -1).PEM())
	add("other", "host: d.test", "certificate: %q", ending("e.test", 90).PEM())
	add("covered", "host: f.apps.test", "termination: reencrypt, destinationCACertificate: %q", ending("ca", -1).CertPEM)
	add("uncovered", "host: g.test", "")

	in := newInput()
	chain, err := certs.Parse(certs.Input{Certificate: ending("*.apps.test", 3).PEM()})
	if err != nil {
		t.Fatal(err)
	}
	in.DefaultCertificate, in.SharedHTTP2 = chain, true
	report := auditFile(t, in, testkit.WriteFile(t, filepath.Join(t.TempDir(), "a.yaml"), text))
	const want = `error CertificateExpired default/ended
error CertificateExpired default/covered
warning CertificateExpiring
warning CertificateExpiring default/soon
warning CertificateMismatch default/other
warning CertificateMismatch default/uncovered
difference HTTP2Offered default/sibling
difference HTTP2Offered default/covered
difference HTTP2Offered default/uncovered`
	if got := findings(report); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if want := (Summary{Routes: 7, Admitted: 7, Errors: 2, Warnings: 4, Differences: 3}); report.Summary != want {
		t.Errorf("got %+v", report.Summary)
	}
}

func TestHostNetworkIsNotTheIngressNamespace(t *testing.T) {
	in := newInput()
	in.Router.HostNetwork = true
	if got := findings(auditFile(t, in, "testdata/policies.yaml")); !strings.Contains(got, "NetworkPolicyBlocks usual/web") || strings.Contains(got, "by-address/") {
		t.Errorf("got\n%s", got)
	}
}

func TestPodsNotVerifiable(t *testing.T) {
	const route = `{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: %s, annotations: {zonerouter.io/insecure-skip-verify: "%t"}},
 spec: {to: {name: web}, tls: {termination: %s, destinationCACertificate: %q}}}
---
`
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "routes.yaml"), fmt.Sprintf(route, "bare", false, "reencrypt", "")+fmt.Sprintf(route, "excused", true, "reencrypt", "")+
		fmt.Sprintf(route, "verified", false, "reencrypt", testpki.NewCA("pods").CertPEM)+fmt.Sprintf(route, "edge", false, "edge", ""))
	for lacking, want := range map[bool]string{true: "default/bare", false: ""} {
		in, got := newInput(), ""
		in.NoDestinationCA = lacking
		for _, f := range auditFile(t, in, path).Findings {
			if f.Code == "PodsNotVerifiable" {
				got += f.Route
			}
		}
		if got != want {
			t.Errorf("without a CA %t: reported %q, want %q", lacking, got, want)
		}
	}
}
