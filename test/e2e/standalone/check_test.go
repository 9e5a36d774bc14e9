//go:build e2e

package standalone

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/api/route/audit"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

const clusterToCheck = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-ingress, labels: {role: edge}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: certificate, namespace: shop}
rules: [{apiGroups: [""], resources: [secrets], resourceNames: [granted], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: certificate, namespace: shop}
roleRef: {kind: Role, name: certificate}
subjects: [{kind: ServiceAccount, name: router, namespace: openshift-ingress}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: guest}
roleRef: {kind: ClusterRole, name: stock-router}
subjects: [{kind: User, name: guest}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny, namespace: shop}
spec: {podSelector: {}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: allow, namespace: shop}
spec:
  podSelector: {matchLabels: {exposed: "true"}}
  ingress: [{from: [{namespaceSelector: {matchLabels: {role: edge}}}]}]
`

// checkedApp takes a name, a value of the label exposed, and the route's tls.
const checkedApp = `
{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: shop, labels: {exposed: "%t"}}, spec: {containers: [{name: c, image: none}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, namespace: shop, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
ports: [{port: 80}]
endpoints: [{addresses: [192.0.2.1], targetRef: {kind: Pod, name: %[1]s}}]
---
apiVersion: route.openshift.io/v1
kind: Route
metadata: {name: %[1]s, namespace: shop}
spec: {host: %[1]s.test, to: {kind: Service, name: %[1]s}, tls: {termination: %[3]s}}
`

func TestCheckAuditsACluster(t *testing.T) {
	t.Parallel()
	api := apiserver.Start(t)
	api.MustApply(t, clusterToCheck, fmt.Sprintf(checkedApp, "walled", false, "passthrough"))
	cert := testpki.NewCA("root").Issue("*.test")
	for _, name := range []string{"granted", "withheld"} {
		api.MustApply(t, fmt.Sprintf(checkedApp, name, true, "edge, externalCertificate: {name: "+name+"}"), fmt.Sprintf(
			`{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: %s, namespace: shop}, stringData: {tls.crt: %q, tls.key: %q}}`,
			name, cert.CertPEM, cert.KeyPEM))
	}
	// The stock router serves two of them, one under another host.
	for name, host := range map[string]string{"withheld": "withheld.test", "granted": "old.test"} {
		testkit.Run(t, "kubectl", "--kubeconfig", api.Kubeconfig(apiserver.Admin), "--cache-dir", t.TempDir(), "-n", "shop",
			"patch", "route", name, "--subresource", "status", "--type", "merge", "-p",
			`{"status":{"ingress":[{"routerName":"default","host":"`+host+`","conditions":[{"type":"Admitted","status":"True"}]}]}}`)
	}
	var before, after struct{ Items json.RawMessage }
	testkit.Must(t, api.Get("/apis/route.openshift.io/v1/routes", &before))

	check := func(user apiserver.User, want ...string) {
		t.Helper()
		p := testkit.Start(t, testkit.Command(t, "check", "-o", "json", "--kubeconfig", api.Kubeconfig(user)))
		code := p.Wait()
		var report audit.Report
		testkit.Must(t, json.Unmarshal([]byte(p.Output()), &report))
		var got []string
		for _, f := range report.Findings {
			got = append(got, strings.TrimSpace(f.Code+" "+f.Route))
		}
		if slices.Sort(got); code != 1 || !slices.Equal(got, want) || strings.Contains(p.Output(), "PRIVATE") {
			t.Errorf("as %s: exit code %d, with %q; want %q", user, code, got, want)
		}
	}
	check(apiserver.Admin, "ExternalCertificateValidationFailed shop/withheld", "HostChanges shop/granted",
		"NetworkPolicyBlocks shop/walled", "VerdictChanges shop/withheld")
	// This caller may read no Secrets, policies or IngressControllers, which changes no verdict.
	check(apiserver.Guest, "ExternalCertificateValidationFailed shop/withheld", "HostChanges shop/granted",
		"NotChecked", "NotChecked", "NotChecked shop/granted", "VerdictChanges shop/withheld")

	testkit.Must(t, api.Get("/apis/route.openshift.io/v1/routes", &after))
	if len(before.Items) == 0 || string(before.Items) != string(after.Items) {
		t.Error("the Routes have changed")
	}
}
