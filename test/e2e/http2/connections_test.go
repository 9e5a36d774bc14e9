//go:build e2e

package http2

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

func tellConnection(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) }

func negotiate(t *testing.T, r *routertest.Router, offers ...string) string {
	t.Helper()
	conn, err := tls.Dial("tcp", r.HTTPS, &tls.Config{ServerName: host, RootCAs: authority.Pool(), NextProtos: offers})
	testkit.Must(t, err)
	defer conn.Close()
	return conn.ConnectionState().NegotiatedProtocol
}

func TestALPN(t *testing.T) {
	vault := routertest.Route("vault.apps.test").Passthrough().To(routertest.NewTLSPod(t, "vault", wildcard))
	for name, test := range map[string]struct {
		option        routertest.Option
		browser, grpc string
	}{
		"on the default certificate": {routertest.Settings{}, "h2", "h2"},
		"beside a passthrough host":  {vault, "http/1.1", "h2"},
		"the stock rule":             {routertest.Settings{"ZONEROUTER_STOCK_ALPN=true"}, "", ""},
		"disabled":                   {routertest.Settings{"ROUTER_DISABLE_HTTP2=true"}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := startSite(t, http1Pod, tellConnection, test.option)
			if browser, grpc := negotiate(t, r, "h2", "http/1.1"), negotiate(t, r, "h2"); browser != test.browser || grpc != test.grpc {
				t.Errorf("a browser gets %q, and a gRPC client %q", browser, grpc)
			}
		})
	}
}

func TestPassthroughHostOnAnHTTP2ConnectionIsMisdirected(t *testing.T) {
	vault := routertest.Route("vault.apps.test").Passthrough().To(routertest.NewTLSPod(t, "vault", wildcard))
	r := startSite(t, http1Pod, tellConnection, vault)
	client := r.Ports.Client(t, &tls.Config{ServerName: host, RootCAs: authority.Pool(), NextProtos: []string{"h2"}})
	routertest.Fetch(t, client, "https://vault.apps.test/").WantStatus(421)
}

func echoSocket(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
	defer conn.Close()
	_, _ = io.Copy(conn, conn) // until the client leaves
}

func TestWebSocketToAnHTTP2PodUsesHTTP1(t *testing.T) {
	for _, kind := range []podKind{h2cPod, tlsPod} {
		t.Run(string(kind), func(t *testing.T) {
			r := startSite(t, kind, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/socket" {
					echoSocket(w, r)
				} else {
					fmt.Fprint(w, r.Proto)
				}
			})
			r.Get(site).WantText("HTTP/2.0") // so that an HTTP/2 connection is pooled
			testkit.Must(t, r.Dial("wss://"+host+"/socket").Echo())
		})
	}
}

func TestPodsStreamLimitOpensMoreConnections(t *testing.T) {
	const limit, requests = 3, 12
	var arrived sync.WaitGroup
	arrived.Add(requests)
	pod := startPod(t, h2cPod, limit, func(w http.ResponseWriter, r *http.Request) {
		arrived.Done()
		arrived.Wait()
		tellConnection(w, r)
	})
	client := newClient(t, startRouter(t, h2cPod, []*routertest.Pod{pod}), 2)
	responses := make(chan *routertest.Response)
	for range requests {
		go func() { responses <- routertest.Fetch(t, client, site) }()
	}
	connections := map[string]int{}
	for range requests {
		connections[testkit.Receive(t, responses).WantStatus(200).Text]++
	}
	if len(connections) < requests/limit {
		t.Errorf("the requests were spread as %v", connections)
	}
}

// stalls returns once a count that rises while data flows has stopped rising.
// Between looks it calls meanwhile, which must get through all the same.
func stalls(t *testing.T, count *atomic.Int64, meanwhile func()) {
	t.Helper()
	const mostBuffered = 64 << 20 // nearly all of it in the kernel, and in the test's own ends
	for same, before := 0, int64(0); same < 20; {
		meanwhile()
		now := count.Load()
		if now > mostBuffered {
			t.Fatalf("%d bytes were taken, and nobody reads", now)
		}
		if same++; now != before || now == 0 {
			same, before = 0, now
		}
	}
}

// endless counts what is read from it.
type endless struct{ atomic.Int64 }

func (e *endless) Read(p []byte) (int, error) {
	e.Add(int64(len(p)))
	return len(p), nil
}

func TestSlowDownloadStallsNoNeighbour(t *testing.T) {
	var download endless
	content := noise(256 << 10)
	r := startSite(t, h2cPod, func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("X-Connection", r.RemoteAddr); r.URL.Path == "/endless" {
			_, _ = io.Copy(w, &download)
		} else {
			_, _ = w.Write(content)
		}
	})
	slow, other := newClient(t, r, 2), newClient(t, r, 1)
	unread, err := slow.Get(site + "/endless")
	testkit.Must(t, err)
	defer unread.Body.Close()
	stalls(t, &download.Int64, func() {
		for _, client := range []*http.Client{slow, other} {
			got := routertest.Fetch(t, client, site).WantStatus(200)
			if got.Text != string(content) || got.Header.Get("X-Connection") != unread.Header.Get("X-Connection") {
				t.Fatalf("got %d bytes over %s, beside %s", len(got.Text), got.Header.Get("X-Connection"), unread.Header.Get("X-Connection"))
			}
		}
	})
}

func TestSlowUploadStallsNoNeighbour(t *testing.T) {
	var upload endless
	content := noise(256 << 10)
	r := startSite(t, h2cPod, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/unread" {
			flush(w)
			<-r.Context().Done()
			return
		}
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	})
	client := newClient(t, r, 2)
	unread, err := client.Post(site+"/unread", "", &upload)
	testkit.Must(t, err)
	defer unread.Body.Close()
	stalls(t, &upload.Int64, func() {
		response, err := client.Post(site, "", bytes.NewReader(content))
		testkit.Must(t, err)
		defer response.Body.Close()
		if got, err := io.ReadAll(response.Body); string(got) != fmt.Sprint(len(content)) {
			t.Fatalf("the pod got %s bytes, %v", got, err)
		}
	})
}

func TestShutdownFinishesResponses(t *testing.T) {
	content := noise(4 << 20)
	released, release := context.WithCancel(t.Context())
	defer release()
	r := startSite(t, h2cPod, func(w http.ResponseWriter, _ *http.Request) {
		flush(w)
		<-released.Done()
		_, _ = w.Write(content)
	})
	response, err := newClient(t, r, 2).Get(site)
	testkit.Must(t, err)
	defer response.Body.Close()
	r.Stop()
	testkit.Eventually(t, func() error {
		conn, err := net.Dial("tcp", r.HTTPS)
		if err != nil {
			return nil
		}
		conn.Close()
		return fmt.Errorf("%s still accepts", r.HTTPS)
	})
	release()
	if got, err := io.ReadAll(response.Body); err != nil || !bytes.Equal(got, content) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	testkit.Must(t, r.Wait())
}

func TestHeadBeyondThePodsLimitCostsOneRequest(t *testing.T) {
	pod := startService(t, h2cPod, "pod", grpc.MaxHeaderListSize(4<<10))
	r := startRouter(t, h2cPod, []*routertest.Pod{pod.Pod})
	s := openStream(patient(t), t, dialRouter(t, r), "/shop/Echo", duplex)
	s.send("before")
	s.want("before")
	routertest.Fetch(t, newClient(t, r, 2), site, "X-Large: "+strings.Repeat("a", 16<<10)).WantStatus(431)
	s.send("after")
	s.want("after")
}

func TestOthersAreServedBesideAFloodOfResets(t *testing.T) {
	r := startSite(t, h2cPod, tellConnection)
	conn := r.Connect()
	var block, flood bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, f := range [][2]string{{":method", "GET"}, {":scheme", "http"}, {":path", "/"}, {":authority", host}} {
		testkit.Must(t, encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1], Sensitive: true}))
	}
	flood.WriteString(h2.ClientPreface)
	framer := h2.NewFramer(&flood, conn)
	testkit.Must(t, framer.WriteSettings())
	other := newClient(t, r, 2)
	for id := uint32(1); id < 10000; id += 2 {
		testkit.Must(t, framer.WriteHeaders(h2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true}))
		testkit.Must(t, framer.WriteRSTStream(id, h2.ErrCodeCancel))
		if id%2000 == 1999 {
			_, _ = flood.WriteTo(conn) // the router may have hung up
			routertest.Fetch(t, other, site).WantStatus(200)
		}
	}
	for {
		frame, err := framer.ReadFrame()
		testkit.Must(t, err)
		if f, ok := frame.(*h2.GoAwayFrame); ok && f.ErrCode == h2.ErrCodeEnhanceYourCalm {
			return
		}
	}
}
