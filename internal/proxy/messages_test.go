package proxy

import (
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestMessagesPassUnaltered(t *testing.T) {
	onBothPorts(t, Config{}, func(_ *testing.T, _ *rig, client *peer, p *pod) {
		server := exchangeOnce(client, p)
		for _, c := range [][2]string{
			{"GET /api/queues/%2F/jobs?%zz HTTP/1.1|host: a.test|b: 1|a: 2|b: 3||", "HTTP/1.1 200 Fine|content-length: 6||<html>"},
			{"HEAD / HTTP/1.1|host: a.test||", "HTTP/1.1 200 OK|content-length: 5000||"},
			{get, "HTTP/1.1 304 Not Modified|content-length: 50||"},
			{get, "HTTP/1.1 204 No Content||"},
			{get, "HTTP/1.1 426 Upgrade Required|connection: Upgrade|upgrade: websocket|content-length: 0||"},
			{get, "HTTP/1.1 103 Early Hints|link: </a>||" + ok},
			{post4 + "body", "HTTP/1.1 200 OK|transfer-encoding: chunked||1|a|0|sum: 1||"},
			{"PUT / HTTP/1.1|host: a.test|transfer-encoding: chunked||1|a|0|sum: 1||", ok},
		} {
			pass(client, server, c[0])
			pass(server, client, c[1])
		}
	})
}

func TestWhatConcernsOneConnectionStaysThere(t *testing.T) {
	r, p := simple(t, Config{})
	client := r.dial().send(get)
	server := p.accept().expect(get).send("HTTP/1.1 200 OK|connection: x-hop, upgrade|x-hop: 1|upgrade: websocket|transfer-encoding: chunked||")
	client.expect("HTTP/1.1 200 OK|transfer-encoding: chunked||")
	server.send("0|x-end: " + strings.Repeat("2", 100) + "|x-hop: 1||") // over the head, in the same buffer
	client.expect("0|x-end: " + strings.Repeat("2", 100) + "||")

	pass(client, server, get)
	server.send("HTTP/1.1 426 Upgrade Required|connection: upgrade|upgrade: h2c|content-length: 0||")
	client.expect("HTTP/1.1 426 Upgrade Required|content-length: 0||")
}

func TestCONNECTIsToldWhatIsAllowed(t *testing.T) {
	r, _ := simple(t, Config{})
	header, status, _ := r.dial().send("CONNECT a.test:443 HTTP/1.1|host: a.test||").response()
	if allow := header.Get("Allow"); status != 405 || !strings.Contains(allow, "GET") || strings.Contains(allow, "CONNECT") {
		t.Errorf("got %d, allowing %q", status, allow)
	}
}

func TestAChunkedAnswerToHEADHasNoBody(t *testing.T) {
	r, p := simple(t, Config{})
	client := r.dial().send("HEAD / HTTP/1.1|host: a.test||")
	server := p.accept().expect("HEAD / HTTP/1.1|host: a.test||").send("HTTP/1.1 200 OK|transfer-encoding: chunked||")
	client.expect("HTTP/1.1 200 OK||")
	pass(client, server, get)
	pass(server, client, ok)
}

func TestLargeBodiesBothWaysWithContinue(t *testing.T) {
	onBothPorts(t, Config{}, func(_ *testing.T, r *rig, client *peer, p *pod) {
		var text strings.Builder
		for i := 0; text.Len() < 2<<20; i++ {
			text.WriteString(strconv.Itoa(i))
		}
		body, length := text.String(), "content-length: "+strconv.Itoa(text.Len())+"||"
		passLarge := func(from, to *peer) {
			go func() { _, _ = io.WriteString(from, body) }()
			to.expect(body)
		}
		head := "POST / HTTP/1.1|host: a.test|expect: 100-continue|" + length
		client.send(head)
		server := p.accept().expect(head)
		pass(server, client, "HTTP/1.1 100 Continue||")
		passLarge(client, server)
		pass(server, client, "HTTP/1.1 201 Created|"+length)
		passLarge(server, client)
		r.wantCause(record.CauseNone)
		pass(client, server, get) // both connections are still good
	})
}

func TestStreamsAreNeverHeldBack(t *testing.T) {
	onBothPorts(t, Config{}, func(_ *testing.T, _ *rig, client *peer, p *pod) {
		const head = "POST / HTTP/1.1|host: a.test|transfer-encoding: chunked||"
		client.send(head)
		server := p.accept().expect(head).send("HTTP/1.1 200 OK|content-type: text/event-stream|transfer-encoding: chunked||")
		client.expect("HTTP/1.1 200 OK|content-type: text/event-stream|transfer-encoding: chunked|connection: close||")
		for range 3 {
			pass(client, server, "4|ping|")
			pass(server, client, "4|pong|")
		}
		pass(client, server, "0||")
		pass(server, client, "0||")
	})
}

func TestPipelinedRequestsKeepTheirOrder(t *testing.T) {
	onBothPorts(t, Config{}, func(_ *testing.T, _ *rig, client *peer, p *pod) {
		client.send(get + post4 + "body|" + get + "GET / HT")
		server := p.accept()
		for _, request := range []string{get, post4 + "body", get} {
			pass(server.expect(request), client, ok)
		}
		client.send("TP/1.1|host: a.test||")
		server.expect(get)
	})
}

func TestBodiesAreReframedForTheClient(t *testing.T) {
	r, p := simple(t, Config{})
	client := r.dial().send(get)
	p.accept().expect(get).send("HTTP/1.0 200 OK||old").Close()
	client.expect("HTTP/1.1 200 OK|transfer-encoding: chunked||3|old|0||")

	client.send("GET / HTTP/1.0|host: a.test|connection: keep-alive||")
	p.accept().expect(get).send("HTTP/1.1 100 Continue||HTTP/1.1 200 OK|transfer-encoding: chunked||1|a|0||")
	testkit.Must(t, client.expect("HTTP/1.1 200 OK|connection: close||a").expectEnd())
}

func TestAnEarlyRefusalReachesAClientThatIsStillSending(t *testing.T) {
	onBothPorts(t, Config{}, func(t *testing.T, _ *rig, client *peer, p *pod) {
		const head = "PUT / HTTP/1.1|host: a.test|content-length: 16777216||"
		client.send(head)
		server := p.accept().expect(head).send("HTTP/1.1 413 Too Large|content-length: 0||")
		_, err := client.Write(make([]byte, 16<<20))
		testkit.Must(t, err)
		testkit.Must(t, client.expect("HTTP/1.1 413 Too Large|content-length: 0|connection: close||").expectEnd())
		if n, _ := io.Copy(io.Discard, server.in); n == 16<<20 {
			t.Fatal("the pod was sent the body that it refused")
		}
	})
}

func TestAClientThatGivesUpItsUploadStillGetsTheAnswer(t *testing.T) {
	r, p := simple(t, Config{})
	client := r.dial().send(post4)
	server := p.accept().expect(post4).send("HTTP/1.1 413 Too Large|content-length: 3||")
	client.expect("HTTP/1.1 413 Too Large|content-length: 3|connection: close||").closeWrite()
	testkit.Must(t, server.expectEnd())
	pass(server, client, "why")
}

func TestAPodThatAcceptsEarlyStillGetsTheBody(t *testing.T) {
	r, p := simple(t, Config{})
	client := r.dial().send(post4)
	server := p.accept().expect(post4).send("HTTP/1.1 202 Accepted|content-length: 0||")
	client.expectStatus(202)
	pass(client, server, "late")
}
