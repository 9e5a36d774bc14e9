//go:build e2e

// Package framing checks that whatever the router forwards, real servers read as
// the same requests that it did, and that it serves whatever HAProxy serves.
package framing

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

// Ways to write a framing header, most of them taken for something else by some server.
var framings = []string{
	"Content-Length: %d", "content-length:%d", "Content-Length: 0%d", "Content-Length: %d, %[1]d", "Content-Length: +%d",
	"Content-Length : %d", "Content-Length:\r\n %d", "Content_Length: %d", "X: y\nContent-Length: %d", "X: y\rContent-Length: %d",
	"X: y\r\n Content-Length: %d", "Content-Length: 0\r\nContent-Length: %d", "Connection: Content-Length\r\nContent-Length: %d",
	"Transfer-Encoding: chunked", "Transfer-Encoding:\tCHUNKED", "Transfer-Encoding: identity, chunked", "Transfer-Encoding: xchunked",
	"Transfer-Encoding:\r\n chunked", "Transfer-Encoding: \x0bchunked", "Transfer_Encoding: chunked", " Transfer-Encoding: chunked",
	"Connection: Transfer-Encoding\r\nTransfer-Encoding: chunked", "X: y\nTransfer-Encoding: chunked", "X: y",
}

const hidden = "GET /hidden HTTP/1.1\r\nHost: a.test\r\n\r\n"

var bodies = []string{
	"", "abc", hidden, "0\r\n\r\n", "0\r\n\r\n" + hidden, "3\r\nabc\r\n0\r\n\r\n", "3;a=\"\nb\"\r\nabc\r\n0\r\n\r\n",
	"3\nabc\n0\n\n", "003 ;x\r\nabc\r\n0\r\nT: 1\r\n\r\n", "0\r\n" + hidden, "0\r\nContent-Length: 5\r\n\r\n",
}

// conversation makes up what one client sends.
func conversation(random *rand.Rand) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var text []byte
	for i := range 1 + random.IntN(3) {
		body := pick(bodies...)
		text = fmt.Appendf(text, "%s /%d %s\r\nHost: a.test\r\n", pick("GET", "POST", "PUT", "DELETE"), i,
			pick("HTTP/1.1", "HTTP/1.1", "HTTP/1.1", "HTTP/1.0\r\nConnection: keep-alive"))
		for range 1 + random.IntN(2) {
			line := pick(framings...)
			if strings.Contains(line, "%d") {
				line = fmt.Sprintf(line, len(body)-random.IntN(2)*random.IntN(len(body)+1))
			}
			text = append(text, line+"\r\n"...)
		}
		text = append(text, "\r\n"+body...)
	}
	if random.IntN(4) == 0 {
		text[random.IntN(len(text))] = "\r\n \t:;,0\x00"[random.IntN(9)]
	}
	return string(text)
}

// converse returns how the pod read each request that it answered.
func converse(t *testing.T, addr, text string) (readings []string) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	// A failure of these shows as missing answers.
	_ = conn.SetDeadline(time.Now().Add(testkit.Patience))
	_, _ = io.WriteString(conn, text)
	_ = conn.(*net.TCPConn).CloseWrite()
	for in := bufio.NewReader(conn); ; {
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			return readings
		}
		body, _ := io.ReadAll(response.Body)
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			return readings
		}
		readings = append(readings, string(body))
	}
}

// startNginx puts nginx before a pod. It reads each request whole, and sends it anew.
func startNginx(t *testing.T, pod *routertest.Pod) *routertest.Pod {
	dir, addr := t.TempDir(), testkit.FreeAddr(t)
	config := testkit.WriteFile(t, filepath.Join(dir, "nginx.conf"), fmt.Sprintf(`
		daemon off; master_process off; pid nginx.pid; events {}
		http {
			access_log off;
			client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
			server { listen %s; location / { proxy_pass http://%s; } }
		}`, addr, pod.Addr))
	testkit.Start(t, exec.Command(testkit.Tool(t, "nginx"), "-e", "stderr", "-p", dir, "-c", config)).AwaitListening(addr)
	return &routertest.Pod{Name: "nginx", Addr: netip.MustParseAddrPort(addr)}
}

func startRouter(t *testing.T, pod *routertest.Pod) (addr string) {
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "routes.yaml"), routertest.Manifests(routertest.Route("a.test").To(pod)))
	return testkit.StartRouter(t, "ROUTER_UNIQUE_ID_HEADER_NAME=Reading", "ROUTER_UNIQUE_ID_FORMAT=%HM %HU", "--manifests", file).HTTP
}

func TestNginxAndGoReadWhatWeRead(t *testing.T) {
	server := testkit.StartPod(t, func(w http.ResponseWriter, r *http.Request) {
		// The router writes its own reading of each request into this header.
		if want := r.Method + " " + r.RequestURI; r.Header.Get("Reading") != want {
			t.Errorf("a server read %q where the router read %q", want, r.Header.Get("Reading"))
		}
		if body, err := io.ReadAll(r.Body); err == nil {
			fmt.Fprintf(w, "%s %q", r.Header.Get("Reading"), body)
		} else {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	pod := &routertest.Pod{Name: "go", Addr: server.Addr}
	direct, throughNginx := startRouter(t, pod), startRouter(t, startNginx(t, pod))

	random, agreed := rand.New(rand.NewPCG(1, 1)), 0
	const conversations = 2000
	for range conversations {
		text := conversation(random)
		byGo := converse(t, direct, text)
		byNginx := converse(t, throughNginx, text)
		// Either may refuse a request that the other takes, but not read it otherwise.
		n := min(len(byGo), len(byNginx))
		if !slices.Equal(byGo[:n], byNginx[:n]) {
			t.Fatalf("of %q,\nGo read    %q,\nnginx read %q", text, byGo, byNginx)
		}
		agreed += n
	}
	if agreed < conversations/4 {
		t.Fatalf("only %d requests were forwarded", agreed)
	}
}
