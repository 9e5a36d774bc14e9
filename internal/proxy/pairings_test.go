package proxy

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// client returns a client of the HTTP port, with prior knowledge if asked.
func (r *rig) client(http2 bool) *http.Client {
	transport := &http.Transport{
		Protocols: new(http.Protocols), MaxIdleConnsPerHost: 100,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", r.http) },
	}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetUnencryptedHTTP2(http2)
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func (r testRoute) h2c(on bool) testRoute {
	r.Backends[0].Services[0].Endpoints[0].H2C = on
	return r
}

// tagged is content that can belong to one exchange only.
func tagged(tag string, size int) []byte {
	return bytes.Repeat([]byte(tag+";"), size/len(tag)+1)[:size]
}

// unrulyPod answers with the request's tag, in the manner that the request asks for.
func unrulyPod(t *testing.T) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		tag, manner := req.Header.Get("Tag"), req.Header.Get("Manner")
		size, _ := strconv.Atoi(req.Header.Get("Size"))
		w.Header().Set("Tag", tag)
		if manner == "early" {
			w.WriteHeader(403)
		} else if body, _ := io.ReadAll(req.Body); !bytes.Equal(body, tagged(tag, len(body))) {
			t.Errorf("request %s came with %.60q", tag, body)
		}
		switch manner {
		case "surplus":
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				fmt.Fprintf(conn, crlf("HTTP/1.1 200 OK|Tag: %s|Content-Length: %d||%sHTTP/1.1 200 OK|Tag: stray|Content-Length: 0||"),
					tag, min(size, 1000), tagged(tag, min(size, 1000)))
				_, _ = io.Copy(io.Discard, conn)
				conn.Close()
				return
			}
		case "short":
			w.Header().Set("Content-Length", strconv.Itoa(size+1))
		case "sized":
			w.Header().Set("Content-Length", strconv.Itoa(size))
		}
		_, _ = w.Write(tagged(tag, size))
		if manner == "abort" || manner == "short" {
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
	}
}

type failingReader struct{}

func (failingReader) Read([]byte) (int, error) { return 0, io.ErrClosedPipe }

// taggedExchange makes one request, and reports whether it ran to its end.
func taggedExchange(t *testing.T, client *http.Client, tag string, random *rand.Rand) bool {
	manners := []string{"chunked", "sized", "chunked", "sized", "early", "surplus", "short", "abort", "cut upload", "hang up"}
	manner, size := manners[random.IntN(len(manners))], 1<<random.IntN(19)
	var body io.Reader = bytes.NewReader(tagged(tag, 1<<random.IntN(19)-1))
	if manner == "cut upload" {
		body = io.MultiReader(body, failingReader{})
	} else if random.IntN(2) == 0 {
		body = io.MultiReader(body) // of unknown length
	}
	req, _ := http.NewRequest("POST", "http://a.test/", body)
	req.Header = http.Header{"Tag": {tag}, "Manner": {manner}, "Size": {strconv.Itoa(size)}}
	orderly := manner == "chunked" || manner == "sized"
	resp, err := client.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	if resp.StatusCode >= 400 && resp.Header.Get("Tag") == "" { // the router's own
		return false
	}
	if manner == "hang up" {
		resp.Body = io.NopCloser(io.LimitReader(resp.Body, 10))
	}
	got, err := io.ReadAll(resp.Body)
	switch {
	case resp.Header.Get("Tag") != tag || !bytes.Equal(got, tagged(tag, len(got))):
		t.Errorf("request %s (%s) was answered for %s with %.60q", tag, manner, resp.Header.Get("Tag"), got)
	case err == nil && (manner == "short" || manner == "abort"):
		t.Errorf("the cut response to %s (%s) looked complete", tag, manner)
	case err == nil && orderly && len(got) != size:
		t.Errorf("request %s got %d of %d bytes", tag, len(got), size)
	}
	return err == nil && orderly
}

func TestNoByteCrossesClients(t *testing.T) {
	for pairing := range 4 {
		clientH2, podH2 := pairing&1 != 0, pairing&2 != 0
		t.Run(fmt.Sprintf("client h2 %v, pod h2 %v", clientH2, podH2), func(t *testing.T) {
			r := start(t, Config{}, to(newPod(t).serve(unrulyPod(t)).addr).h2c(podH2))
			client := r.client(clientH2)
			var wg sync.WaitGroup
			var completed atomic.Int32
			const workers, each = 12, 60
			for worker := range uint64(workers) {
				wg.Go(func() {
					random := rand.New(rand.NewPCG(uint64(pairing), worker))
					for i := range each {
						if taggedExchange(t, client, fmt.Sprintf("%d-%d", worker, i), random) {
							completed.Add(1)
						}
					}
				})
			}
			if wg.Wait(); completed.Load() < workers*each/3 { // four in ten are orderly
				t.Errorf("only %d exchanges ran to their end", completed.Load())
			}
		})
	}
}

// A pod that shuts down refuses the streams that are already on their way.
func TestAStreamedBodyFollowsARefusedRequest(t *testing.T) {
	p := newPod(t)
	r := start(t, Config{}, to(p.addr).h2c(true))
	client := r.dial().send(post4 + "ab")

	framer := p.acceptHTTP2()
	for isData := false; !isData; {
		frame, err := framer.ReadFrame()
		testkit.Must(t, err)
		_, isData = frame.(*h2.DataFrame)
	}
	begun := make(chan struct{})
	p.serve(func(w http.ResponseWriter, req *http.Request) {
		close(begun)
		body, _ := io.ReadAll(req.Body)
		_, _ = w.Write(body)
	})
	testkit.Must(t, framer.WriteGoAway(0, h2.ErrCodeNo, nil))
	<-begun
	if _, status, body := client.send("cd").response(); status != 200 || body != "abcd" {
		t.Fatalf("got %d %q", status, body)
	}
}

// h2Peer is a scripted end of an HTTP/2 connection.
type h2Peer struct {
	*h2.Framer
	t testing.TB
}

func speakHTTP2(p *peer) h2Peer {
	framer := h2.NewFramer(p, p.in)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	testkit.Must(p.t, framer.WriteSettings())
	return h2Peer{framer, p.t}
}

// headers sends names and values in turn on stream 1. A ! before a name means never indexed.
func (p h2Peer) headers(last bool, pairs ...string) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for pair := range slices.Chunk(pairs, 2) {
		name, sensitive := strings.CutPrefix(pair[0], "!")
		testkit.Must(p.t, encoder.WriteField(hpack.HeaderField{Name: name, Value: pair[1], Sensitive: sensitive}))
	}
	testkit.Must(p.t, p.WriteHeaders(h2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndStream: last, EndHeaders: true}))
}

// expect takes the next header block, as its names, or the next reset, as its code.
func (p h2Peer) expect(want string) {
	p.t.Helper()
	var got []string
	for got == nil {
		frame, err := p.ReadFrame()
		testkit.Must(p.t, err)
		switch f := frame.(type) {
		case *h2.RSTStreamFrame:
			got = append(got, f.ErrCode.String())
		case *h2.MetaHeadersFrame:
			for _, field := range f.Fields {
				got = append(got, map[bool]string{true: "!"}[field.Sensitive]+field.Name)
			}
		}
	}
	if strings.Join(got, " ") != want {
		p.t.Fatalf("got %q, want %q", got, want)
	}
}

func (r *rig) getOverHTTP2(pairs ...string) h2Peer {
	client := speakHTTP2(r.dial().send(http2.Preface))
	client.headers(true, append([]string{":method", "GET", ":scheme", "http", ":authority", "a.test", ":path", "/"}, pairs...)...)
	return client
}

func (p *pod) acceptHTTP2() h2Peer { return speakHTTP2(p.accept().expect(http2.Preface)) }

const (
	kerberos = "Negotiate YIIBhgYGKwYBBQUC"
	pseudos  = ":method :scheme :authority :path"
)

func TestConnectionAuthNeverSharesAnHTTP2Connection(t *testing.T) {
	p := newPod(t)
	r := start(t, Config{}, to(p.addr).h2c(true))
	for _, fields := range []string{
		"authorization: NTLM abc",
		"authorization: NTLM abc|content-type: application/grpc",
		"authorization: " + kerberos,
		"authorization: " + kerberos + "|content-type: application/grpc-web",
	} {
		r.dial().send("GET / HTTP/1.1|host: a.test|te: trailers|" + fields + "||")
		p.accept().expect("GET / HTTP/1.1|")
	}
}

func TestNTLMOverHTTP2IsSentToHTTP1(t *testing.T) {
	r, p := simple(t, Config{})
	r.getOverHTTP2("authorization", "ntlm abc").expect("HTTP_1_1_REQUIRED")
	r.wantCause(record.CauseMisdirected)
	for _, wrapper := range []string{"", "`", "`H", "`H\x06"} {
		token := base64.StdEncoding.EncodeToString([]byte(wrapper + "NTLMSSP\x00\x01"))
		r.getOverHTTP2("te", "trailers", "authorization", "Negotiate "+token).expect("HTTP_1_1_REQUIRED")
	}
	p.expectNoConnection()

	for answer, want := range map[string]string{
		"200 OK|www-authenticate: " + kerberos:    ":status www-authenticate content-length",
		"401 No|www-authenticate: Negotiate,NTLM": ":status www-authenticate content-length",
		"401 No|www-authenticate: " + kerberos:    "HTTP_1_1_REQUIRED",
	} {
		client := r.getOverHTTP2("authorization", kerberos)
		server := p.accept().expect("GET / HTTP/1.1|host: a.test|authorization: " + kerberos + "||")
		server.send("HTTP/1.1 " + answer + "|content-length: 0||")
		client.expect(want)
		_ = server.expectEnd() // either way, it is not pooled
	}
}

func TestGRPCWithKerberosStaysOnHTTP2(t *testing.T) {
	p := newPod(t)
	client := start(t, Config{}, to(p.addr).h2c(true)).getOverHTTP2("te", "trailers", "content-type", "application/grpc+proto", "authorization", kerberos)
	server := p.acceptHTTP2()
	server.expect(pseudos + " te content-type !authorization")
	server.headers(true, ":status", "401", "www-authenticate", kerberos)
	client.expect(":status www-authenticate")
}

func TestAPodThatRequiresHTTP1(t *testing.T) {
	for _, clientH2 := range []bool{true, false} {
		p := newPod(t)
		r := start(t, Config{}, to(p.addr).h2c(true))
		refuse := func() {
			server := p.acceptHTTP2()
			server.expect(pseudos)
			testkit.Must(t, server.WriteRSTStream(1, h2.ErrCodeHTTP11Required))
		}
		if clientH2 {
			client := r.getOverHTTP2()
			refuse()
			client.expect("HTTP_1_1_REQUIRED")
		} else {
			client := r.dial().send(get)
			refuse()
			pass(p.accept().expect(get), client, ok)
		}
	}
}

func TestNeverIndexedFieldsStaySo(t *testing.T) {
	p := newPod(t)
	client := speakHTTP2(start(t, Config{}, to(p.addr).h2c(true)).dial().send(http2.Preface))
	client.headers(true, ":method", "GET", ":scheme", "http", ":authority", "a.test", "!:path", "/?key", "cookie", "a=1", "cookie", "b=2", "x-a", "1", "!x-key", "2")
	server := p.acceptHTTP2()
	server.expect(":method :scheme :authority !:path !cookie x-a !x-key")
	server.headers(false, ":status", "200", "!x-a", "1", "x-key", "2")
	client.expect(":status !x-a x-key")
	server.headers(true, "x-a", "1", "!x-sum", "2")
	client.expect("x-a !x-sum")

	r, plain := simple(t, Config{})
	r.getOverHTTP2("!x-key", "2")
	plain.accept().expect("GET / HTTP/1.1|host: a.test|x-key: 2||")
}

func TestHTTP2ForAPassthroughHostIsMisdirected(t *testing.T) {
	r := start(t, Config{}, to(nowhere, at("p", "p.test", ""), passthrough))
	req := &message.Request{Method: "GET", Host: strings.ToUpper("p.test:443"), Target: "/"}
	req.Version = message.HTTP2
	if trace := r.Trace(Probe{Secure: true, SNI: "a.test", Request: req}); trace.Cause != record.CauseMisdirected || trace.Status != 421 {
		t.Fatalf("got cause %q, status %d", trace.Cause, trace.Status)
	}
}
