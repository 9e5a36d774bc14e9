package router_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/h3test"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/router"
)

// startHTTP3 serves shop.test from a pod that also echoes bodies.
func startHTTP3(t *testing.T, options ...routertest.Option) (*routertest.Router, *routertest.Pod, *http.Client) {
	pod := routertest.NewPod(t, "blue")
	pod.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		w.Header().Set("Trailer", "Sum")
		for buffer := make([]byte, 32<<10); ; {
			n, err := r.Body.Read(buffer)
			if _, _ = w.Write(buffer[:n]); control.Flush() != nil || err != nil {
				w.Header().Set("Sum", r.Trailer.Get("Sum"))
				return
			}
		}
	})
	r := routertest.Start(t, append([]routertest.Option{routertest.Route("shop.test").Edge().To(pod), routertest.Settings{"ZONEROUTER_HTTP3=true"}}, options...)...)
	return r, pod, h3test.Client(t, r.HTTPS, nil)
}

func TestHTTP3CarriesMessages(t *testing.T) {
	r, pod, client := startHTTP3(t, routertest.Settings{"ROUTER_ENABLE_COMPRESSION=true", "ROUTER_COMPRESSION_MIME=text/csv"})
	_, port, _ := net.SplitHostPort(r.HTTPS)
	response := routertest.Fetch(t, client, "https://shop.test/a?b", "Cookie: a=1", "Cookie: b=2").WantPod(pod)
	for _, line := range []string{"GET /a?b HTTP/1.1", "Cookie: a=1; b=2", "X-Forwarded-For: 127.0.0.1", "X-Forwarded-Port: " + port, "X-Forwarded-Proto-Version: h3"} {
		response.WantText(line + "\r\n")
	}
	if response.ProtoMajor != 3 || strings.Contains(response.Text, "chunked") {
		t.Errorf("by %s, the pod saw %s", response.Proto, response.Text)
	}
	routertest.Fetch(t, client, "https://nobody.test/").WantStatus(503)

	for _, size := range []int{0, 10, 5000, 3 << 20} {
		for _, declared := range []bool{true, false} {
			sent := make([]byte, size)
			rand.Read(sent)
			request, _ := http.NewRequest(http.MethodPost, "https://shop.test/echo", bytes.NewReader(sent))
			if !declared {
				request.Body, request.ContentLength, request.Trailer = io.NopCloser(bytes.NewReader(sent)), -1, http.Header{"Sum": {"7"}}
			}
			response, err := client.Do(request)
			testkit.Must(t, err)
			got, err := io.ReadAll(response.Body)
			if response.Body.Close(); err != nil || !bytes.Equal(got, sent) || !declared && size > 0 && response.Trailer.Get("Sum") != "7" {
				t.Errorf("of %d bytes, %d came back, with %v: %v", size, len(got), response.Trailer, err)
			}
		}
	}

	pod.HandleFunc("/hints", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Content-Type", "text/csv")
		fmt.Fprint(w, strings.Repeat("a,b\n", 100_000))
	})
	if text := routertest.Fetch(t, client, "https://shop.test/hints", "Accept-Encoding: gzip").WantPod(pod).Text; !strings.HasPrefix(text, "\x1f\x8b") {
		t.Errorf("%.20q is not compressed", text)
	}
	var interim int
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(code int, _ textproto.MIMEHeader) error { interim = code; return nil }})
	request, _ := http.NewRequestWithContext(ctx, http.MethodHead, "https://shop.test/hints", nil)
	head, err := client.Do(request)
	testkit.Must(t, err)
	if head.Body.Close(); interim != 103 || head.StatusCode != 200 {
		t.Errorf("a HEAD got %d, and then %d", interim, head.StatusCode)
	}
}

// converse begins a request that the pod echoes line by line.
func converse(t *testing.T, client *http.Client) (say func(line string), end func()) {
	body, input := io.Pipe()
	go fmt.Fprintln(input, "hello")
	response, err := client.Post("https://shop.test/echo", "", body) //nolint:bodyclose // End does.
	testkit.Must(t, err)
	lines := bufio.NewReader(response.Body)
	hear := func(want string) {
		if got, err := lines.ReadString('\n'); got != want+"\n" {
			t.Fatalf("heard %q, want %q: %v", got, want, err)
		}
	}
	hear("hello")
	return func(line string) { fmt.Fprintln(input, line); hear(line) }, func() {
		input.Close()
		_, err := io.Copy(io.Discard, lines)
		testkit.Must(t, errors.Join(err, response.Body.Close()))
	}
}

func TestHTTP3Drains(t *testing.T) {
	r, _, client := startHTTP3(t)
	say, end := converse(t, client)
	idle := h3test.Dial(t, r.HTTPS, "shop.test")
	control, err := idle.AcceptUniStream(t.Context())
	testkit.Must(t, err)
	r.Stop()

	want := "\x00" + h3test.Frame(4, "") + h3test.Frame(7, "\xff\xff\xff\xff\xff\xff\xff\xfc")
	if got, err := io.ReadAll(control); !strings.HasPrefix(string(got), want) || h3test.Describe(err) != "connection H3_NO_ERROR" {
		t.Errorf("an idle connection was told %q, and then %v", got, err)
	}
	routertest.Fetch(t, h3test.Client(t, r.HTTPS, nil), "https://shop.test/").WantFailure()
	say("still there")
	end()
	client.CloseIdleConnections()
	testkit.Must(t, r.Wait())
	if strings.Contains(r.Log(), "still open") {
		t.Error("the drain cut connections")
	}
	socket, err := net.ListenPacket("udp", r.HTTPS)
	testkit.Must(t, err)
	socket.Close()
}

func TestHTTP3IsCutWhenTheDrainRunsOut(t *testing.T) {
	r, pod, client := startHTTP3(t, routertest.Settings{"--drain-timeout=100ms"})
	arrived, _ := pod.Hold(t, "/slow")
	outcome := make(chan *routertest.Response)
	go func() { outcome <- routertest.Fetch(t, client, "https://shop.test/slow") }()
	testkit.Receive(t, arrived)
	r.Stop()
	if err := testkit.Receive(t, outcome).Err; err == nil || !strings.Contains(err.Error(), "H3_REQUEST_CANCELLED") {
		t.Errorf("the client saw %v", err)
	}
}

func TestHTTP3PassesFailuresOn(t *testing.T) {
	r, pod, client := startHTTP3(t)
	arrived, cancelled := make(chan struct{}), make(chan struct{})
	pod.HandleFunc("/poll", func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
		close(cancelled)
	})
	stream := h3test.Open(t, h3test.Dial(t, r.HTTPS, "shop.test"), h3test.Head("GET", "shop.test", "/poll"))
	stream.Close()
	testkit.Receive(t, arrived)
	stream.CancelRead(0x10c)
	testkit.Receive(t, cancelled)
	testkit.Eventually(t, func() error { return scrape(t, r).Says(`zonerouter_failures_total{cause="client_abort"} 1`) })

	pod.HandleFunc("/cut", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "half")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	routertest.Fetch(t, client, "https://shop.test/cut").WantFailure()
	routertest.Fetch(t, client, "https://shop.test/").WantPod(pod)
}

func TestHTTP3RefusesMalformedRequests(t *testing.T) {
	r, pod, _ := startHTTP3(t)
	var served atomic.Int32
	pod.HandleFunc("/x", func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err == nil {
			served.Add(1)
		}
	})
	const malformed, unexpected = "stream H3_MESSAGE_ERROR", "connection H3_FRAME_UNEXPECTED"
	post := func(pairs ...string) string { return h3test.Head("POST", "shop.test", "/x", pairs...) }
	data := func(content string) string { return h3test.Frame(0, content) }
	for name, c := range map[string]struct{ frames, want string }{
		"unknown frames are skipped": {h3test.Frame(0x21, "x") + post("content-length", "2") + data("a") + h3test.Frame(0x40, "") + data("") + data("b"), "200"},
		"upper case":                 {post("Name", "a"), malformed},
		"a line break":               {post("name", "a\r\nb: c"), malformed},
		"transfer-encoding":          {post("transfer-encoding", "chunked"), malformed},
		"two lengths":                {post("content-length", "1", "content-length", "2") + data("a"), malformed},
		"another host":               {post("host", "other.test"), malformed},
		"a blank in the path":        {h3test.Head("GET", "shop.test", "/x HTTP/1.1"), malformed},
		"a late pseudo-header":       {post("a", "b", ":path", "/y"), malformed},
		"a WebSocket":                {h3test.Head("CONNECT", "shop.test", "/x", ":protocol", "websocket"), malformed},
		"too little content":         {post("content-length", "5") + data("abc"), malformed},
		"no content":                 {post("content-length", "5"), malformed},
		"too much content":           {post("content-length", "1") + data("abc"), malformed},
		"bad trailers":               {post() + data("a") + h3test.Headers(":path", "/y"), malformed},
		"CONNECT":                    {h3test.Headers(":method", "CONNECT", ":authority", "shop.test:443"), "405"},
		"a large head":               {post("a", strings.Repeat("a", 30_000)), "431"},
		"a huge head":                {post("a", strings.Repeat("a", 300_000)), "431"},
		"a long target":              {h3test.Head("GET", "shop.test", "/"+strings.Repeat("a", 30_000)), "414"},
		"no head":                    {h3test.Frame(0x21, ""), "stream H3_INCOMPLETE_REQUEST"},
		"content first":              {data("a") + post(), unexpected},
		"content after trailers":     {post() + data("a") + h3test.Headers("a", "b") + data("b"), unexpected},
		"settings":                   {h3test.Frame(4, "") + post(), unexpected},
		"half a frame":               {post() + data("abc")[:3], "connection H3_FRAME_ERROR"},
		"a dynamic table":            {h3test.Frame(1, "\x01\x00\x80"), "connection QPACK_DECOMPRESSION_FAILED"},
	} {
		stream := h3test.Open(t, h3test.Dial(t, r.HTTPS, "shop.test"), c.frames)
		stream.Close()
		if got := h3test.Outcome(stream); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
	if n := served.Load(); n != 1 {
		t.Errorf("the pod read %d whole requests, want 1", n)
	}

	for frames, want := range map[string]string{
		"\x00" + h3test.Frame(7, "\x00"):        "H3_MISSING_SETTINGS",
		"\x00" + h3test.Frame(4, "\x02\x00"):    "H3_SETTINGS_ERROR",
		"\x00" + h3test.Frame(4, "") + data(""): "H3_FRAME_UNEXPECTED",
		"\x00" + h3test.Frame(4, ""):            "H3_CLOSED_CRITICAL_STREAM",
		"\x01":                                  "H3_STREAM_CREATION_ERROR",
		"\x00" + h3test.Frame(4, "") + strings.Repeat(h3test.Frame(0x21, ""), 50_000): "H3_EXCESSIVE_LOAD",
	} {
		conn := h3test.Dial(t, r.HTTPS, "shop.test")
		stream, err := conn.OpenUniStream()
		testkit.Must(t, err)
		_, _ = io.WriteString(stream, frames)
		stream.Close()
		testkit.Receive(t, conn.Context().Done())
		if got := h3test.Describe(context.Cause(conn.Context())); got != "connection "+want {
			t.Errorf("%.20q: got %s, want %s", frames, got, want)
		}
	}
}

func TestHTTP3TimesOutSilentClients(t *testing.T) {
	t.Parallel()
	r, _, _ := startHTTP3(t, routertest.Settings{"ROUTER_SLOWLORIS_TIMEOUT=5s", "ROUTER_DEFAULT_CLIENT_TIMEOUT=200ms", "ROUTER_SLOWLORIS_HTTP_KEEPALIVE=3s"})
	conn := h3test.Dial(t, r.HTTPS, "shop.test")
	head := h3test.Head("POST", "shop.test", "/echo", "content-length", "5")
	for _, stream := range []*quic.Stream{h3test.Open(t, conn, head[:5]), h3test.Open(t, conn, head)} {
		if got := h3test.Outcome(stream); got != "408" {
			t.Errorf("got %s, want 408", got)
		}
	}
	testkit.Receive(t, conn.Context().Done())
}

func TestHTTP3KeepsALongPollAlive(t *testing.T) {
	t.Parallel()
	r, pod, _ := startHTTP3(t)
	pod.Hold(t, "/poll")
	conn := h3test.Dial(t, r.HTTPS, "shop.test")
	h3test.Open(t, conn, h3test.Head("GET", "shop.test", "/poll")).Close()
	control, err := conn.AcceptUniStream(t.Context())
	testkit.Must(t, err)
	want := "\x00" + h3test.Frame(4, "") + h3test.Frame(0x21, "")
	got := make([]byte, len(want))
	if _, err := io.ReadFull(control, got); string(got) != want {
		t.Errorf("the control stream has %q: %v", got, err)
	}
}

func TestHTTP3EndsAFloodOfResets(t *testing.T) {
	r, pod, client := startHTTP3(t)
	conn := h3test.Dial(t, r.HTTPS, "shop.test")
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	stream, err := conn.OpenStreamSync(ctx)
	for ; err == nil; stream, err = conn.OpenStreamSync(ctx) {
		stream.CancelWrite(0x10c)
		stream.CancelRead(0x10c)
	}
	if got := h3test.Describe(err); got != "connection H3_EXCESSIVE_LOAD" {
		t.Errorf("the flood ended with %s", got)
	}
	routertest.Fetch(t, client, "https://shop.test/").WantPod(pod)
}

func TestAltSvcNamesThePublicPortOfHostsThatCanUseIt(t *testing.T) {
	wildcard, vault := testpki.SelfSigned(testpki.Spec{Hosts: []string{"*.apps.test"}}), routertest.NewPod(t, "vault")
	r, pod, client := startHTTP3(t, routertest.Settings{"--public-https-port=443"})
	pod.HandleFunc("/own", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Alt-Svc", "clear") })
	r.Apply(routertest.Route("web.apps.test").Edge().Insecure("Allow").Certificate(wildcard).To(pod))
	want := func(url, want string) {
		t.Helper()
		if got := strings.Join(routertest.Fetch(t, r.Ports.Client(t, nil), url).WantPod(pod).Header.Values("Alt-Svc"), ", "); got != want {
			t.Errorf("%s: Alt-Svc is %q, want %q", url, got, want)
		}
	}
	want("https://web.apps.test/", `h3=":443"; ma=86400`)
	want("http://web.apps.test/", "")
	want("https://shop.test/own", "clear")

	r.Apply(routertest.Route("vault.apps.test").Passthrough().To(vault))
	want("https://web.apps.test/", "")
	want("https://shop.test/", `h3=":443"; ma=86400`)
	routertest.Fetch(t, client, "https://vault.apps.test/").WantFailure()
	coalescing := h3test.Client(t, r.HTTPS, &tls.Config{ServerName: "web.apps.test", InsecureSkipVerify: true})
	routertest.Fetch(t, coalescing, "https://vault.apps.test/").WantStatus(421)

	off := routertest.Start(t, routertest.Route("shop.test").Edge().To(pod))
	if got := off.Get("https://shop.test/").WantPod(pod).Header.Get("Alt-Svc"); got != "" {
		t.Errorf("without --http3, Alt-Svc is %q", got)
	}
}

func TestGuardsHoldOverHTTP3(t *testing.T) {
	ca := testpki.NewCA("clients")
	r, pod, anonymous := startHTTP3(t, routertest.Settings{"--client-auth=required", "--client-subject-filter=CN=ann",
		"--client-ca=" + testkit.WriteFile(t, filepath.Join(t.TempDir(), "ca.pem"), ca.CertPEM)})
	as := func(c *testpki.Cert) *http.Client {
		return h3test.Client(t, r.HTTPS, &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{c.TLS()}})
	}
	ann := as(ca.Sign(testpki.Spec{CommonName: "ann"}))
	routertest.Fetch(t, anonymous, "https://shop.test/").WantFailure()
	routertest.Fetch(t, as(testpki.NewCA("clients").Sign(testpki.Spec{CommonName: "ann"})), "https://shop.test/").WantFailure()
	routertest.Fetch(t, as(ca.Sign(testpki.Spec{CommonName: "bob"})), "https://shop.test/").WantStatus(403)
	routertest.Fetch(t, ann, "https://shop.test/", "X-Ssl-Client-Cn: root").WantPod(pod).WantText("X-Ssl-Client-Cn: ann\r\n")

	r.Apply(routertest.Route("shop.test").Edge().To(pod).Annotate("haproxy.router.openshift.io/ip_allowlist", "192.0.2.0/24"))
	routertest.Fetch(t, ann, "https://shop.test/").WantFailure()
}

func TestAPeerThatOwesAPROXYHeaderGetsNoHTTP3(t *testing.T) {
	r, _, client := startHTTP3(t, routertest.Settings{"--proxy-protocol", "--trusted-proxies=127.0.0.1"})
	routertest.Fetch(t, client, "https://shop.test/").WantFailure()
	scrape(t, r).WantText(`zonerouter_http3_handshakes_total{outcome="completed"} 0`)

	for flag, want := range map[string]string{"--proxy-protocol": "PROXY header", "--https-port=off": "HTTPS port", "--tls-max-version=TLSv1.2": "TLS 1.3"} {
		if _, err := router.Configure([]string{"--http3", "--route=a.test=3000", flag}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s: %v", flag, err)
		}
	}
}

func TestHTTP3ResumesWithout0RTT(t *testing.T) {
	r, _, _ := startHTTP3(t)
	config := &tls.Config{ServerName: "shop.test", InsecureSkipVerify: true, NextProtos: []string{"h3"}, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	testkit.Eventually(t, func() error {
		conn, err := quic.DialAddrEarly(t.Context(), r.HTTPS, config, nil)
		testkit.Must(t, err)
		defer conn.CloseWithError(0x100, "") //nolint:errcheck // It cannot fail.
		stream := h3test.Open(t, conn, h3test.Head("GET", "shop.test", "/"))
		stream.Close()
		if got := h3test.Outcome(stream); got != "200" || conn.ConnectionState().Used0RTT {
			t.Fatalf("got %s, with %+v", got, conn.ConnectionState())
		}
		if !conn.ConnectionState().TLS.DidResume {
			return errors.New("the session was not resumed")
		}
		return nil
	})
}

// deaf is a client's socket that hears nothing, like an address that was forged.
type deaf struct{ net.PacketConn }

func (d deaf) ReadFrom(p []byte) (int, net.Addr, error) {
	for {
		if _, _, err := d.PacketConn.ReadFrom(p); err != nil {
			return 0, nil, err
		}
	}
}

func TestAddressesAreValidatedUnderLoad(t *testing.T) {
	r, pod, client := startHTTP3(t, routertest.Settings{"ROUTER_SLOWLORIS_TIMEOUT=1h", "--drain-timeout=100ms"})
	routertest.Fetch(t, client, "https://shop.test/").WantPod(pod)
	scrape(t, r).WantText(`zonerouter_http3_handshakes_total{outcome="retried"} 0`)

	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	testkit.Must(t, err)
	transport := &quic.Transport{Conn: deaf{socket}}
	defer socket.Close()
	defer transport.Close()
	addr, _ := net.ResolveUDPAddr("udp", r.HTTPS)
	for range 80 {
		config := &tls.Config{ServerName: "shop.test", InsecureSkipVerify: true, NextProtos: []string{"h3"}}
		go transport.Dial(t.Context(), addr, config, &quic.Config{HandshakeIdleTimeout: time.Hour}) //nolint:errcheck // It never completes.
	}
	testkit.Eventually(t, func() error {
		if scrape(t, r).WantStatus(200).Says(`handshakes_total{outcome="retried"} 0`) == nil {
			return errors.New("nobody has been asked for proof")
		}
		return nil
	})
	routertest.Fetch(t, h3test.Client(t, r.HTTPS, nil), "https://shop.test/").WantPod(pod)
}
