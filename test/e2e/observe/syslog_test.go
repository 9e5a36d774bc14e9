//go:build e2e

package observe_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

// shortDir is for Unix sockets, whose paths have a low limit.
func shortDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "syslog")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestRsyslog(t *testing.T) {
	t.Parallel()
	dir, udp := shortDir(t), testkit.FreeAddr(t)
	socket, log := filepath.Join(dir, "log.sock"), filepath.Join(dir, "log")
	pod := routertest.NewPod(t, "blue")
	manifests := testkit.WriteFile(t, filepath.Join(dir, "routes.yaml"), routertest.Manifests(routertest.Route("shop.test").Named("shop").Edge().To(pod)))
	// The routers start first, as they may beside a sidecar.
	routers := map[string]*testkit.Router{}
	for facility, address := range map[string]string{"local1": socket, "local5": udp} {
		routers[facility] = testkit.StartRouter(t, "ROUTER_LOG_LEVEL=info", "ROUTER_SYSLOG_ADDRESS="+address, "ROUTER_LOG_FACILITY="+facility,
			"ROUTER_CAPTURE_HTTP_REQUEST_HEADERS=Host:4,X-Note:20", "--manifests", manifests)
	}
	config := testkit.WriteFile(t, filepath.Join(dir, "rsyslog.conf"), fmt.Sprintf(`
module(load="imuxsock" SysSock.Use="off")
input(type="imuxsock" Socket=%q UseSpecialParser="off" ParseHostname="on")
module(load="imudp")
input(type="imudp" Address="127.0.0.1" Port=%q)
template(name="parsed" type="string" string="%%syslogfacility-text%%.%%syslogseverity-text%% %%programname%% %%procid%%%%msg%%\n")
action(type="omfile" file=%q template="parsed")
`, socket, portOf(udp), log))
	rsyslog := testkit.Start(t, exec.Command(testkit.Tool(t, "rsyslogd"), "-n", "-i", "NONE", "-f", config))

	for facility, r := range routers {
		start := fmt.Sprintf(`(?m)^%s.info haproxy %d 127.0.0.1:\d+ \[\d\d/\w{3}/\d{4}(:\d\d){3}\.\d{3}\] `, facility, r.PID())
		lines := []*regexp.Regexp{
			regexp.MustCompile(start + `fe_sni~ be_edge_http:\w+:shop/\w+:\S*` + regexp.QuoteMeta(pod.Addr.String()) +
				` \d+/0/\d+/\d+/\d+ 200 \d+ - - --NI [1-9]\d*/[1-9]\d*/0/0/0 0/0 \{shop\|a#7Cb\} "GET /cart\?n=1 HTTP/1.1"$`),
			regexp.MustCompile(start + `public_ssl be_sni/fe_sni 0/0/\d+ [1-9]\d* -- `),
		}
		client := r.Client(t, nil)
		rsyslog.Await(func() error {
			routertest.Fetch(t, client, "https://shop.test/cart?n=1", "X-Note: a|b").WantPod(pod)
			client.CloseIdleConnections()
			text, _ := os.ReadFile(log)
			for _, line := range lines {
				if !line.Match(text) {
					return fmt.Errorf("no line matches %s in:\n%s", line, text[max(0, len(text)-1000):])
				}
			}
			return nil
		})
	}
}

// The same format and the same requests must give the same lines as in HAProxy.
func TestLinesMatchHAProxy(t *testing.T) {
	t.Parallel()
	const format = `%ci  %ft %b/%s %Tw/%Tc/%Tr %ST %CC %CS %tsc %sq/%bq %hr %hs %{+Q}r %HM %HU %HP %HPO q=%HQ %HV %ID %sslv %si:%sp %hrl` +
		` %{+Q}o %ci %ft %b %ST %CC %CS %tsc %hr %hrl %HQ %ID %H %[capture.req.hdr(1),upper] %{-Q}o %{+E}HU %{+E}hr %{+X}ci %[ssl_fc] 100%%`
	dir := shortDir(t)
	listen := func(name string) (net.PacketConn, string) {
		conn, err := net.ListenPacket("unixgram", filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn, filepath.Join(dir, name)
	}
	ours, ourPath := listen("ours")
	theirs, theirPath := listen("theirs")
	r := testkit.StartRouter(t, "ROUTER_LOG_LEVEL=info", "ROUTER_SYSLOG_ADDRESS="+ourPath, fmt.Sprintf("ROUTER_SYSLOG_FORMAT=%q", format),
		"ROUTER_CAPTURE_HTTP_REQUEST_HEADERS=X-A:10,X-B:3", "ROUTER_CAPTURE_HTTP_COOKIE=sess:12", "--route", "unused.test=127.0.0.1:"+portOf(testkit.FreeAddr(t)))
	address := testkit.FreeAddr(t)
	haproxy := testkit.Start(t, exec.Command(testkit.Tool(t, "haproxy"), "-db", "-f", testkit.WriteFile(t, filepath.Join(dir, "haproxy.cfg"), fmt.Sprintf(`
global
  maxconn 100
defaults
  mode http
  timeout client 1m
  timeout server 1m
  timeout connect 1m
frontend public
  bind %s
  log %s local1 info
  option dontlognull
  log-format "%s"
  capture request header X-A len 10
  capture request header X-B len 3
  capture cookie sess len 12
  default_backend openshift_default
backend openshift_default
`, address, theirPath, format))))
	haproxy.Await(func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	})

	for _, request := range []string{
		"GET / HTTP/1.1\r\nHost: none.test\r\n",
		"POST /p]\"\\?x=1 HTTP/1.0\r\nHost: none.test\r\nX-A: a\"b|]\\é#{}\r\nX-B: first\r\nX-B: last\r\nCookie: x=1; session=abcdefgh\r\n",
		"GET http://none.test/absolute?q HTTP/1.1\r\nHost: none.test\r\nX-B: b\r\n",
	} {
		if got, want := lineFor(t, request, r.HTTP, ours), lineFor(t, request, address, theirs); got != want {
			t.Errorf("for %q\n got %s\nwant %s", request, got, want)
		}
	}
}

// lineFor sends a request, and returns its log line without the header.
func lineFor(t *testing.T, request, address string, log net.PacketConn) string {
	t.Helper()
	conn := routertest.Connect(t, address)
	if _, err := io.WriteString(conn, request+"Connection: close\r\n\r\n"); err != nil {
		t.Fatal(err)
	}
	datagram := make([]byte, 2048)
	_ = log.SetReadDeadline(time.Now().Add(testkit.Patience))
	for {
		n, _, err := log.ReadFrom(datagram)
		if err != nil {
			t.Fatal(err)
		}
		if _, line, _ := strings.Cut(string(datagram[:n]), "]: "); strings.HasPrefix(line, "127.0.0.1 ") {
			return line
		}
	}
}
