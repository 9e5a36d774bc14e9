package audit

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestAListenersCertificateMustBeForItsHost(t *testing.T) {
	c := testpki.NewCA("ca").Issue("www.shop.test")
	var listeners []string
	for i, host := range []string{"www.shop.test", "*.shop.test", "shop.test"} {
		listeners = append(listeners, fmt.Sprintf("{name: l%d, protocol: HTTPS, port: 8443, hostname: %q, tls: {certificateRefs: [{name: shop}]}}", i, host))
	}
	report := auditFile(t, newInput(), testkit.WriteFile(t, filepath.Join(t.TempDir(), "gateway.yaml"), fmt.Sprintf(`
{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: ours}, spec: {controllerName: example.com/ours}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: front}, spec: {gatewayClassName: ours, listeners: [%s]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: shop}, type: kubernetes.io/tls, stringData: {tls.crt: %q, tls.key: %q}}
`, strings.Join(listeners, ", "), c.CertPEM, c.KeyPEM)))
	got := fmt.Sprint(report.Findings)
	if strings.Count(got, "CertificateMismatch") != 1 || !strings.Contains(got, "its listener for shop.test has a certificate only for www.shop.test") {
		t.Errorf("got the findings %s", got)
	}
}
