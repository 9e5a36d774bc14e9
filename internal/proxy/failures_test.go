package proxy

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

func TestBadRequestsNeverReachAPod(t *testing.T) {
	r, p := simple(t, Config{})
	for request, status := range map[string]int{
		"GET / HTTP/1.1|host: a.test|bad name: 1||":                           400,
		"\x16\x03\x01\x02\x00":                                                400,
		"CONNECT a.test:443 HTTP/1.1|host: a.test||":                          405,
		"GET /" + strings.Repeat("a", 24576):                                  414,
		"GET / HTTP/1.1|host: a.test|a: " + strings.Repeat("a", 24550) + "||": 431,
	} {
		testkit.Must(t, r.dial().send(request).expectStatus(status).expectEnd())
	}
	p.expectNoConnection()
}

func TestAHeadMayBeLargerThanABuffer(t *testing.T) {
	r, p := simple(t, Config{BufferSize: 256 << 10})
	large := "a: " + strings.Repeat("x", 200<<10)
	client := r.dial().send("GET / HTTP/1.1|host: a.test|" + large + "||")
	server := p.accept().expect("GET / HTTP/1.1|host: a.test|" + large + "||")
	pass(server, client, "HTTP/1.1 204 No Content|"+large+"||")
}

func TestAMalformedBodyAbortsBothSides(t *testing.T) {
	onBothPorts(t, Config{}, func(t *testing.T, r *rig, client *peer, p *pod) {
		const begun = "PUT / HTTP/1.1|host: a.test|transfer-encoding: chunked||1|a|"
		client.send(begun)
		server := p.accept().expect(begun)
		testkit.Must(t, client.send("zz|"+get).expectStatus(400).expectEnd())
		_ = server.expectEnd()
		r.wantCause(record.CauseBadRequest)
	})
}

func TestWithBothFramingsTheConnectionEnds(t *testing.T) {
	r, p := simple(t, Config{})
	client := r.dial().send("PUT / HTTP/1.1|host: a.test|content-length: 3|transfer-encoding: chunked||0||" + get)
	p.accept().expect("PUT / HTTP/1.1|host: a.test|transfer-encoding: chunked||0||").send(ok)
	testkit.Must(t, client.expect("HTTP/1.1 200 OK|content-length: 2|connection: close||ok").expectEnd())
}

func TestBadResponsesGet502(t *testing.T) {
	r, p := simple(t, Config{})
	for _, response := range []string{
		"SSH-2.0-OpenSSH|",
		"HTTP/1.1 200 OK|content-length: 1|content-length: 2||",
		"HTTP/1.1 200 OK|transfer-encoding: gzip||",
		"HTTP/1.1 101 Unasked|connection: upgrade|upgrade: websocket||",
		"HTTP/1.1 200 OK|a: " + strings.Repeat("a", 24576),
	} {
		client := r.dial().send(get)
		server := p.accept().expect(get).send(response)
		client.expectStatus(502)
		_ = server.expectEnd()
		r.wantCause(record.CauseBadResponse)
	}
}

func TestACutResponseNeverLooksComplete(t *testing.T) {
	for _, begun := range []string{
		"HTTP/1.1 200 OK|transfer-encoding: chunked||1|a|",
		"HTTP/1.1 200 OK|content-length: 1000000||a",
	} {
		onBothPorts(t, Config{}, func(_ *testing.T, r *rig, client *peer, p *pod) {
			client.send(get)
			p.accept().expect(get).send(begun).Close()
			_ = client.expect(begun).expectEnd()
			r.wantCause(record.CausePodClosed)
		})
	}

	r, p := simple(t, Config{})
	client := r.dial().send("GET / HTTP/1.0|host: a.test||")
	server := p.accept().expect(get).send("HTTP/1.1 200 OK|transfer-encoding: chunked||1|a|")
	client.expect("HTTP/1.1 200 OK|connection: close||a")
	if server.Close(); client.expectEnd() == nil {
		t.Fatal("a body that ends with the connection was cut by a clean close")
	}
}

func TestOnlyACleanConnectionIsReused(t *testing.T) {
	for name, c := range map[string]struct{ request, response string }{
		"bytes after the response": {get, ok + ok},
		"a body on HEAD":           {"HEAD / HTTP/1.1|host: a.test||", ok},
		"a 204 with a length":      {get, "HTTP/1.1 204 No Content|content-length: 9||"},
		"Connection: close":        {get, "HTTP/1.1 200 OK|connection: close|content-length: 0||"},
		"both framings":            {get, "HTTP/1.1 200 OK|content-length: 9|transfer-encoding: chunked||0||"},
		"an unfinished request":    {post4 + "bo", "HTTP/1.1 401 No|content-length: 0||"},
	} {
		t.Run(name, func(t *testing.T) {
			r, p := simple(t, Config{})
			r.dial().send(c.request)
			_ = p.accept().expect(c.request).send(c.response).expectEnd()
			exchangeOnce(r.dial(), p)
		})
	}
}

func TestBytesOnAnIdleConnectionReachNoClient(t *testing.T) {
	r, p := simple(t, Config{})
	client := r.dial()
	server := exchangeOnce(client, p)
	r.wantCause(record.CauseNone)
	server.send("HTTP/1.1 200 OK|content-length: 6||secret")
	client.send(post4 + "body")
	server = p.accept().expect(post4 + "body")
	pass(server, client, ok)

	r.wantCause(record.CauseNone)
	_ = server.send("HTTP/1.1 200 OK|content-length: 6||secret").expectEnd()
	exchangeOnce(client, p)
}

func TestOnlyAReplayableRequestIsSentTwice(t *testing.T) {
	r, p := simple(t, Config{})
	client := r.dial()
	server := exchangeOnce(client, p)
	pass(client, server, get)
	server.Close()
	server = p.accept().expect(get)
	pass(server, client, ok)

	pass(client, server, post4+"once")
	server.Close()
	_ = client.expectEnd() // the client may judge whether it lost a race with an idle timeout
	p.expectNoConnection()

	client = r.dial().send(post4 + "once")
	p.accept().expect(post4 + "once").Close()
	client.expectStatus(502)
}

func TestNTLMConnectionsBelongToTheirClient(t *testing.T) {
	r, p := simple(t, Config{})
	const login = "GET / HTTP/1.1|host: a.test|authorization: NTLM abc||"
	owner := r.dial().send(login)
	private := p.accept().expect(login)
	pass(private, owner, ok)
	r.wantCause(record.CauseNone)
	exchangeOnce(r.dial(), p)
	pass(owner, private, get)
	pass(private, owner, ok)
	owner.Close()
	_ = private.expectEnd()
}

func TestTimeouts(t *testing.T) {
	const short = 300 * time.Millisecond
	impatient := func(r *shape) { r.Policy.ServerTimeout = short }
	for name, test := range map[string]func(t *testing.T){
		"a silent pod": func(t *testing.T) {
			r, _ := simple(t, Config{}, impatient)
			r.dial().send(get).expectStatus(504)
			r.wantCause(record.CausePodTimeout)
		},
		"a slow upload is not the pod's silence": func(t *testing.T) {
			r, p := simple(t, Config{}, impatient)
			client := r.dial().send(post4)
			server := p.accept().expect(post4)
			time.Sleep(2 * short)
			pass(client, server, "slow")
			client.expectStatus(504)
		},
		"a stalled upload": func(t *testing.T) {
			r, _ := simple(t, Config{ClientTimeout: short})
			r.dial().send(post4 + "a").expectStatus(408)
			r.wantCause(record.CauseClientTimeout)
		},
		"a client that does not read": func(t *testing.T) {
			r, p := simple(t, Config{ClientTimeout: short})
			r.dial().send(get)
			server := p.accept().expect(get).send("HTTP/1.1 200 OK|content-length: 1000000000||")
			for err, filler := error(nil), make([]byte, 1<<20); err == nil; {
				_, err = server.Write(filler)
			}
			r.wantCause(record.CauseClientTimeout)
		},
		"a head that drips": func(t *testing.T) {
			r, _ := simple(t, Config{HeadTimeout: short})
			client := r.dial().send("GET /")
			go func() {
				for err := error(nil); err == nil; time.Sleep(short / 10) {
					_, err = client.Write([]byte("a"))
				}
			}()
			client.expectStatus(408)
		},
		"an empty connection": func(t *testing.T) {
			r, _ := simple(t, Config{HeadTimeout: short, InspectDelay: short})
			r.dial().expectStatus(408)
			r.wantCause(record.CauseEmptyConnection)
			_ = dial(t, r.https).expectEnd()
		},
		"an ignored probe": func(t *testing.T) {
			r, _ := simple(t, Config{HeadTimeout: short, IgnoreProbes: true})
			_ = r.dial().expectEnd()
		},
		"an idle connection": func(t *testing.T) {
			r, p := simple(t, Config{KeepAliveTimeout: short})
			client := r.dial()
			exchangeOnce(client, p)
			testkit.Must(t, client.expectEnd())
		},
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}
}

func TestAClientThatHasGoneFreesALongPoll(t *testing.T) {
	onBothPorts(t, Config{}, func(_ *testing.T, r *rig, client *peer, p *pod) {
		client.send(get)
		server := p.accept().expect(get)
		client.reset()
		_ = server.expectEnd()
		r.wantCause(record.CauseClientAbort)
		p.expectNoConnection()
	})
}

func TestADrippingPodCannotHoldAnExchangeWhoseClientHasGone(t *testing.T) {
	for _, drip := range []string{"HTTP/1.1 102 Processing||", "a"} {
		r, p := simple(t, Config{BufferSize: 1 << 20})
		client := r.dial().send("GET / HTTP/1.0|host: a.test||")
		server := p.accept().expect(get)
		if drip == "a" {
			server.send("HTTP/1.1 200 OK|long: ")
		}
		client.reset()
		for err := error(nil); err == nil; time.Sleep(10 * time.Millisecond) {
			_, err = io.WriteString(server, crlf(drip))
		}
		r.wantCause(record.CauseClientAbort)
	}
}

func TestAHalfCloseCancelsNothing(t *testing.T) {
	onBothPorts(t, Config{}, func(_ *testing.T, _ *rig, client *peer, p *pod) {
		client.send(get).closeWrite()
		server := p.accept().expect(get)
		time.Sleep(300 * time.Millisecond) // long enough for the client to be looked at
		pass(server, client, ok)
	})
}

func TestAbortOnClosePassesTheHalfCloseOn(t *testing.T) {
	r, p := simple(t, Config{AbortOnClose: true})
	client := r.dial().send(get)
	server := p.accept().expect(get)
	client.closeWrite()
	testkit.Must(t, server.expectEnd())
	pass(server, client, ok)
}

type panicky struct{ nobody }

func (panicky) Responded(r *record.Record, _ *message.Response) {
	if r.Request.Method == "POST" {
		panic("a fault in the router")
	}
}

func TestAPanicEndsOneConnection(t *testing.T) {
	r, p := simple(t, Config{Observer: panicky{}})
	client := r.dial().send(post4)
	server := p.accept().expect(post4).send(ok)
	_, _ = client.expectEnd(), server.expectEnd()
	exchangeOnce(r.dial(), p)
}

type closeObserver struct {
	nobody
	causes chan record.Cause
}

func (o closeObserver) Closed(c *record.Connection) { o.causes <- c.Cause }

func TestHTTP2ConnectionsThatFailBeforeARequestHaveACause(t *testing.T) {
	const (
		short     = 50 * time.Millisecond
		greeting  = http2.Preface + "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
		partHead  = "\x00\x00\x01\x01\x00\x00\x00\x00\x01\x82" // without END_HEADERS
		wholeHead = "\x00\x00\x06\x01\x05\x00\x00\x00\x01\x82\x86\x84\x01\x01a"
	)
	for name, c := range map[string]struct {
		sent   string
		leaves bool
		want   record.Cause
	}{
		"silent after the preface":  {http2.Preface, false, record.CauseEmptyConnection},
		"silent after the greeting": {greeting, false, record.CauseEmptyConnection},
		"silent inside a head":      {greeting + partHead, false, record.CauseClientTimeout},
		"silent after a request":    {greeting + wholeHead, false, record.CauseNone},
		"gone after the preface":    {http2.Preface, true, record.CauseEmptyConnection},
		"gone after the greeting":   {greeting, true, record.CauseNone},
		"gone inside a head":        {greeting + partHead, true, record.CauseBadRequest},
		"no SETTINGS":               {http2.Preface + wholeHead, true, record.CauseBadRequest},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			causes := make(chan record.Cause, 1)
			config := Config{Observer: closeObserver{causes: causes}, HeadTimeout: testkit.Patience}
			if !c.leaves {
				config.KeepAliveTimeout = short
			}
			client := start(t, config).dial().send(c.sent)
			if c.leaves {
				client.closeWrite()
			}
			_, _ = io.Copy(io.Discard, client) // It ends with a close or a reset.
			client.Close()
			if got := testkit.Receive(t, causes); got != c.want {
				t.Errorf("got cause %q, want %q", got, c.want)
			}
		})
	}
}
