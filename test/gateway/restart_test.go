package gateway

import (
	"strings"
	"syscall"
	"testing"

	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

func TestARouterStartsFromItsSavedGateways(t *testing.T) {
	const addresses = "10.3.0.0/24"
	testkit.InNamespace(t, func() {
		testkit.Must(t, ip(0, "route add local "+addresses+" dev lo"))
		server, state := startCluster(t, "standard"), t.TempDir()
		addService(t, server, "blue")
		server.MustApply(t, gateway("front", ""), object("HTTPRoute", "shop", "parentRefs: [{name: front}], rules: [{backendRefs: [{name: blue, port: 80}]}]"))
		report := output(t, testkit.Command(t, "check", "--kubeconfig", server.Kubeconfig(apiserver.Admin), "--gateway-addresses", addresses, "--bind-address", "127.0.0.1"))
		if !strings.Contains(report, "HTTPRoute default/shop") {
			t.Errorf("check says:\n%s", report)
		}

		first := startRouter(t, server, "--gateway-addresses", addresses, "--state-dir", state)
		address := await(t, server, inDefault+"gateways/front", programmed(string(v1.GatewayReasonProgrammed))).Status.Addresses[0].Value
		wantServed := func() {
			t.Helper()
			if got, err := fetch(address, "shop.test"); got != "blue" {
				t.Fatalf("got %q and %v", got, err)
			}
		}
		wantServed()
		first.Signal(syscall.SIGTERM)
		first.Wait()
		server.Close()

		startRouter(t, server, "--gateway-addresses", addresses, "--state-dir", state)
		wantServed()
	}, podIP+"/32")
}
