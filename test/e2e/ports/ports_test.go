//go:build e2e

package ports

import (
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

func TestTheStockPortsInEachIPMode(t *testing.T) {
	testkit.InNamespace(t, func() {
		pod := routertest.NewPod(t, "pod")
		for mode, served := range map[string]string{"": "127.0.0.1 ::1", "v4": "127.0.0.1", "v6": "::1", "v4v6": "127.0.0.1 ::1"} {
			cmd := testkit.Command(t, "--route", "shop.test="+pod.Addr.String())
			cmd.Env = append(cmd.Env, "ROUTER_IP_V4_V6_MODE="+mode)
			r := &testkit.Router{Process: testkit.Start(t, cmd), Ports: testkit.Ports{Admin: "localhost:1936"}}
			r.AwaitReady()
			for _, ip := range []string{"127.0.0.1", "::1"} {
				client := testkit.Ports{HTTP: net.JoinHostPort(ip, "80"), HTTPS: net.JoinHostPort(ip, "443")}.Client(t, nil)
				for _, url := range []string{"http://shop.test/", "https://shop.test/"} {
					if response := routertest.Fetch(t, client, url); strings.Contains(served, ip) {
						response.WantPod(pod).WantText("X-Forwarded-For: " + ip + "\r\n")
					} else {
						response.WantFailure()
					}
				}
			}
			r.Kill()
		}
	})
}

func TestAPortThatCannotBeHadGivesItsRemedy(t *testing.T) {
	testkit.InNamespace(t, func() {
		for flags, want := range map[string]string{
			"--http-port=80": "zonerouter: cannot listen for HTTP on 0.0.0.0:80: permission denied; " +
				"choose a port above 1023 with --http-port, or grant the capability CAP_NET_BIND_SERVICE\n",
			"--http-port=8080 --bind-address=192.0.2.1": "zonerouter: cannot listen for HTTP on 192.0.2.1:8080: cannot assign requested address; " +
				"this host has no such address; see --bind-address and --ip-mode\n",
		} {
			args := []string{"--bounding-set=-all", "--inh-caps=-all", testkit.Binary(t), "--source=standalone", "--log-level=warn"}
			p := testkit.Start(t, exec.Command(testkit.Tool(t, "setpriv"), append(args, strings.Fields(flags)...)...))
			if code := p.Wait(); code != 1 || p.Output() != want {
				t.Errorf("%s: got the exit code %d and %q; want 1 and %q", flags, code, p.Output(), want)
			}
		}
	})
}
