//go:build e2e

// Package importer runs HAProxy on a configuration and the router on its import,
// and sends both the same requests.
package importer

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func echo(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, name, r.Host, r.URL, r.Header["X-In"], r.Header["X-Forged"], r.Header["X-Forwarded-For"])
	}
}

// behindPROXY answers one request, and names the client of its PROXY header.
func behindPROXY(conn net.Conn) {
	in := bufio.NewReader(conn)
	var client string
	if head, _ := in.Peek(20); len(head) < 20 {
		return
	} else if head[0] == 'P' {
		text, _ := in.ReadString('\n')
		client = "v1 " + strings.Fields(text + " - -")[2]
	} else {
		client = "v2 " + net.IP(head[16:20]).String()
		_, _ = in.Discard(16 + int(binary.BigEndian.Uint16(head[14:])))
	}
	if r, err := http.ReadRequest(in); err == nil {
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n%s %s %s", client, r.Host, r.URL)
	}
}

type request struct {
	from, url string
	login     bool
}

// requests returns every combination.
func requests() (all []request) {
	for _, from := range []string{"127.0.0.1", "127.0.0.2", "127.0.1.9"} {
		for _, scheme := range []string{"http://", "https://"} {
			for _, host := range []string{"shop.test", "www.shop.test", "a.b.shop.test", "other.test", "stranger.example"} {
				for path := range strings.FieldsSeq(`/ /x?q=1 /api /apix /api/ /api/x?q /api/old /api/older /api/v2/x /exact /exact/x /alive
					/admin /administer /admin/x /admin/public/x /.well-known/x`) {
					all = append(all, request{from, scheme + host + path, false}, request{from, scheme + host + path, true})
				}
			}
		}
	}
	return all
}

// observer returns a function that sums up what a proxy makes of a request.
func observer(t *testing.T, ports testkit.Ports) func(request) string {
	transports := map[string]*http.Transport{}
	return func(r request) string {
		if transports[r.from] == nil {
			transports[r.from] = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
				dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(r.from)}}
				if strings.HasSuffix(addr, ":443") {
					return dialer.DialContext(ctx, network, ports.HTTPS)
				}
				return dialer.DialContext(ctx, network, ports.HTTP)
			}}
			t.Cleanup(transports[r.from].CloseIdleConnections)
		}
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		req, err := http.NewRequestWithContext(ctx, "GET", r.url, nil)
		testkit.Must(t, err)
		if req.Header.Set("X-Forged", "1"); r.login {
			req.SetBasicAuth("alice", "secret")
		}
		resp, err := transports[r.from].RoundTrip(req)
		if err != nil {
			return "hung up"
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		if resp.StatusCode != 200 || req.URL.Path == "/alive" && !strings.Contains(string(body), "/alive") {
			body = nil // each proxy has its own pages
		}
		var certificate string
		if resp.TLS != nil {
			certificate = resp.TLS.PeerCertificates[0].Subject.CommonName
		}
		return fmt.Sprintln(resp.StatusCode, certificate, resp.Header["Location"], resp.Header["X-Out"], resp.Header["Set-Cookie"], string(body))
	}
}

func TestTheRouterDoesWhatHAProxyDoes(t *testing.T) {
	dir, ca := t.TempDir(), testpki.NewCA("ca")
	testkit.Must(t, os.CopyFS(dir, os.DirFS(filepath.Join(testkit.Root(t), "internal/importer/testdata"))))
	testkit.WriteFile(t, filepath.Join(dir, "site.pem"), ca.Issue("site.test", "shop.test").PEM())
	testkit.WriteFile(t, filepath.Join(dir, "ca.pem"), ca.CertPEM)
	env := []string{"DIR=" + dir, "PROXIED=" + testkit.NewPod(t).Script(behindPROXY).Addr.String()}
	for _, name := range []string{"BLUE", "GREEN", "RED", "TLS1", "TLS2"} {
		pod := testkit.NewPod(t)
		if pod.Handler = echo(name); strings.HasPrefix(name, "TLS") {
			pod.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue("shop.test").TLS()}}
		}
		env = append(env, name+"="+pod.Start().Addr.String())
	}
	prepared := func(cmd *exec.Cmd, ports testkit.Ports) *exec.Cmd {
		cmd.Dir, cmd.Env = dir, append([]string{"PLAIN=" + ports.HTTP, "SECURE=" + ports.HTTPS}, env...)
		return cmd
	}

	for _, name := range []string{"hosts", "guards", "edits", "tcp"} {
		t.Run(name, func(t *testing.T) {
			theirs, ours := testkit.FreePorts(t), testkit.FreePorts(t)
			testkit.Start(t, prepared(exec.Command(testkit.HAProxy(t), "-db", "-f", name+".cfg"), theirs)).AwaitListening(theirs.HTTPS)
			var notes strings.Builder
			cmd := prepared(testkit.Command(t, "import", name+".cfg"), ours)
			cmd.Stderr = &notes
			config, err := cmd.Output()
			if err != nil || strings.Contains(notes.String(), ".cfg:") {
				t.Fatalf("not all was carried over (%v): %s", err, &notes)
			}
			testkit.StartRouter(t, "--config", testkit.WriteFile(t, filepath.Join(dir, name+".yaml"), string(config))).AwaitListening(ours.HTTPS)

			haproxy, router := observer(t, theirs), observer(t, ours)
			served, differences := 0, 0
			for _, r := range requests() {
				want, got := haproxy(r), router(r)
				if strings.HasPrefix(want, "200") {
					served++
				}
				if got != want {
					if t.Errorf("%v:\nHAProxy: %s\nrouter:  %s", r, want, got); differences == 5 {
						t.Fatalf("and so on, with:\n%s", config)
					}
					differences++
				}
			}
			if t.Logf("%d requests, %d of them served", len(requests()), served); served < 100 {
				t.Error("HAProxy served too few for the comparison to mean anything")
			}
		})
	}
}
