//go:build e2e

package deploy_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/api/route/audit"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

func checksEachShard(t *testing.T, c cluster) {
	controller := func(name, spec string) string {
		return fmt.Sprintf("{apiVersion: operator.openshift.io/v1, kind: IngressController, metadata: {name: %s, namespace: openshift-ingress-operator}, spec: {domain: %[1]s.test, routeSelector: {matchLabels: {shard: %[1]s}}, %s}}", name, spec)
	}
	route := func(namespace, name, shard, spec string) string {
		return fmt.Sprintf("{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: %s, namespace: %s, labels: {shard: %s}}, spec: {to: {kind: Service, name: web}, %s}}", name, namespace, shard, spec)
	}
	inner := controller("inner", "routeAdmission: {wildcardPolicy: WildcardsAllowed, namespaceOwnership: InterNamespaceAllowed}")
	testkit.Must(t, c.InstallRoutes())
	// One router with the default settings would refuse three of these.
	c.MustApply(t, controller("default", ""), inner,
		route("default", "outer", "default", "host: shop.test"), route("strict", "inner", "inner", "host: shop.test"),
		route("default", "api", "inner", "host: shop.test, path: /api"), route("default", "wild", "inner", "host: any.wild.test, wildcardPolicy: Subdomain"),
		route("default", "sub", "inner", "subdomain: sub"))
	c.setAdmitted(t, "default", "sub", "inner", "moved.test")

	check := func(flags string) (code int, hosts, codes string) {
		t.Helper()
		cmd := testkit.Command(t, strings.Fields("check -o json --kubeconfig "+c.Kubeconfig(apiserver.Admin)+" "+flags)...)
		text, err := cmd.Output()
		var report audit.Report
		if json.Unmarshal(text, &report) != nil {
			t.Fatalf("%s: %v: %s", flags, err, text)
		}
		for _, r := range report.Routes {
			hosts += fmt.Sprintf("%s:%s%s ", r.Shard, r.Host, r.Path)
		}
		for _, f := range report.Findings {
			codes += f.Code + " "
		}
		return cmd.ProcessState.ExitCode(), hosts, codes
	}
	const ofInner = "inner:shop.test/api inner:sub.inner.test inner:any.wild.test inner:shop.test "
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "inner.yaml"), inner)
	for flags, want := range map[string]string{
		"":                           "default:shop.test " + ofInner,
		"--name inner":               ofInner,
		"--router-domain inner.test": ofInner,
		"--name mine --from-ingresscontroller " + file: strings.ReplaceAll(ofInner, "inner:", ":"),
	} {
		code, hosts, codes := check(flags)
		if code != 0 || hosts != want || !strings.Contains(codes, "HostChanges") {
			t.Errorf("check %s: exit %d with %s\n got %s\nwant %s", flags, code, codes, hosts, want)
		}
	}
	// A router of another name is no IngressController's.
	if code, _, codes := check("--name mine"); code != 1 || !strings.Contains(codes, "HostAlreadyClaimed") {
		t.Errorf("exit %d with %s", code, codes)
	}
	text := stdout(t, testkit.Command(t, "check", "--kubeconfig", c.Kubeconfig(apiserver.Admin)))
	contains(t, text, "IngressController default\n1 route: 1 admitted")
	contains(t, text, "IngressController inner\n4 routes: 4 admitted")

	cmd := testkit.Command(t, "check", "--kubeconfig", c.Kubeconfig(apiserver.Router))
	printed, _ := cmd.CombinedOutput() // It finds the false conflicts.
	contains(t, string(printed), "the settings of the IngressControllers, as you may not list them")
}
