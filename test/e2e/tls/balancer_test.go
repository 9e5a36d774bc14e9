//go:build e2e

package tls_test

import (
	"fmt"
	"net"
	"os/exec"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// HAProxy claims addresses from the ranges for documentation, which cannot be
// mistaken for those of the sockets.
const balancerConfig = `
global
  nbthread 1
  maxconn 50
defaults
  timeout connect 60s
  timeout client 60s
  timeout server 60s
`

const balancerListener = `
listen %[1]s
  bind %[2]s
  tcp-request connection set-src %[3]s
  tcp-request connection set-dst-port int(8443)
  server router %[4]s %[5]s
`

func TestBehindHAProxy(t *testing.T) {
	s := startSite(t, "ROUTER_USE_PROXY_PROTOCOL=true")
	for _, option := range []string{"send-proxy", "send-proxy-v2", "send-proxy-v2 proxy-v2-options crc32c"} {
		for client, family := range map[string]string{"203.0.113.7": "ipv4", "2001:db8::7": "ipv6"} {
			t.Run(option+" "+family, func(t *testing.T) {
				plain, secure, source := testkit.FreeAddr(t), testkit.FreeAddr(t), family+"("+client+")"
				config := balancerConfig + fmt.Sprintf(balancerListener, "plain", plain, source, s.HTTP, option) +
					fmt.Sprintf(balancerListener, "secure", secure, source, s.HTTPS, option)
				haproxy := testkit.Start(t, exec.Command(testkit.Tool(t, "haproxy"), "-db", "-f", file(t, "haproxy.cfg", config)))
				haproxy.Await(func() error {
					conn, err := net.Dial("tcp", secure)
					if err == nil {
						conn.Close()
					}
					return err
				})

				forwarded := []string{"seen x-forwarded-for=[" + client + "]", "seen x-forwarded-port=[8443]"}
				for _, c := range []struct {
					via, url string
					want     []string
				}{
					{plain, "http://shop.apps.test/", forwarded},
					{secure, "https://shop.apps.test/", forwarded},
					// This pod's handshake would fail if the header were sent on.
					{secure, "https://pass.apps.test/", []string{"pod has TLS: true"}},
				} {
					if err := curl(t, c.via, c.url).lacks(c.want...); err != nil {
						t.Errorf("%s: %v", c.url, err)
					}
				}
			})
		}
	}

	t.Run("without the header", func(t *testing.T) {
		for via, url := range map[string]string{s.HTTP: "http://shop.apps.test/", s.HTTPS: "https://shop.apps.test/"} {
			if text := curl(t, via, url); text.lacks("curl: (") != nil {
				t.Errorf("%s was answered:\n%s", url, text)
			}
		}
	})
}

func curl(t *testing.T, via, url string) transcript {
	t.Helper()
	return converse(t, "", "curl", "--silent", "--show-error", "--insecure", "--noproxy", "*", "--connect-to", "::"+via, url)
}
