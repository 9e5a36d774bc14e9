package upstream

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// rawPod answers each request head with what answer returns for its path, reads
// no body, and passes on its connections.
func rawPod(t *testing.T, answer func(path string) string) (*pod, <-chan net.Conn) {
	conns := make(chan net.Conn, 100)
	return deadPod(t, "p", "").script(func(c net.Conn, in *bufio.Reader) {
		conns <- c
		for r, err := http.ReadRequest(in); err == nil; r, err = http.ReadRequest(in) {
			_, _ = io.WriteString(c, answer(r.URL.Path))
		}
	}), conns
}

func TestFirstRequestGetsNoConnectionThatHasJustSpoken(t *testing.T) {
	p := newPod(t, "p", "", nil)
	r := addRoute(t, newRegistry(t, unprobed), over(p))
	before := netio.Now()
	old := r.get()
	same(t, "reuse at once", r.succeed("GET", "/", Want{First: true, Start: before}).Reused, false)
	time.Sleep(pool.Quarantine)
	later := netio.Now()
	busy := r.get()
	if o := r.succeed("GET", "/", Want{First: true, Start: later}); o.peer != old.peer || o.peer == busy.peer {
		t.Errorf("got %s; the silent one is %s, and the busy one %s", o.peer, old.peer, busy.peer)
	}
}

func TestConnectionThatMayGetASurplusStaysWithItsClient(t *testing.T) {
	for _, c := range []struct {
		method, target, body string
		kept                 bool
	}{
		{"POST", "/", `{"note": "GET / is fine"}`, false},
		{"POST", "/", "name=a+b&next=/1.1", false},
		{"POST", "/", "GET /admin HTTP/1.1\r\nHost: shop.test\r\n\r\n", true},
		{"POST", "/", "\r\nGET /search?q=", true},
		{"PUT", "/", "{}\n{ /admin http/1.0\n\n", true},
		{"POST", "/refused", "{}", true},
		{"DELETE", "/", "{}", true},
		{"HEAD", "/", "", true},
	} {
		p := newPod(t, "p", "", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/refused" {
				w.WriteHeader(403)
			}
		})
		r := addRoute(t, newRegistry(t, unprobed), over(p))
		var client, other Private
		want := Want{Private: &client}
		if c.body != "" {
			want.Body = []byte(c.body)
		}
		used := r.succeed(c.method, c.target, want).peer
		same(t, fmt.Sprint("the client's next connection after ", c), r.succeed("GET", "/", Want{Private: &client}).peer, used)
		same(t, fmt.Sprint("keeping it from others after ", c), r.succeed("GET", "/", Want{Private: &other}).peer != used, c.kept)
		client.Close()
		await(t, "the pod's connections", p.Open.Load, 1)
	}
}

func TestStreamedBodyMayCauseASurplus(t *testing.T) {
	want := Want{Request: &message.Request{Method: "POST", Head: message.Head{HasBody: true}}}
	same(t, "the verdict", want.mayCauseSurplus(), true)
}

func TestSurplusEndsAServicesSharing(t *testing.T) {
	for name, c := range map[string]struct {
		atOnce, later string
		ends          bool
	}{
		"at once":                {atOnce: emptyOK, ends: true},
		"while idle":             {later: emptyOK, ends: true},
		"the rest of a body":     {later: "</html>", ends: true},
		"a line end":             {atOnce: "\r\n"},
		"408 before an idle end": {later: "HTTP/1.1 408 Timeout\r\n\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			p, conns := rawPod(t, func(path string) string { return emptyOK + map[string]string{"/extra": c.atOnce}[path] })
			core, logs := observer.New(zap.WarnLevel)
			registry := newRegistry(t, Config{Offline: true, Log: zap.New(core)})
			r, neighbour := addRoute(t, registry, over(p)), addRoute(t, registry, over(newPod(t, "neighbour", "", nil)))
			r.succeed("GET", "/extra", Want{})
			if c.later != "" {
				socket := r.endpoint(p).Pool.Conns()[0].Socket
				registry.tracker.Stop()
				_, _ = io.WriteString(<-conns, c.later)
				await(t, "being readable", socket.Readable, true)
			}
			r.succeed("POST", "/", Want{})
			r.Update(over(p)) // an edit forgets nothing

			var one, two Private
			defer one.Close()
			defer two.Close()
			r.succeed("GET", "/", Want{Private: &one})
			same(t, "reuse by another client", r.succeed("GET", "/", Want{Private: &two}).Reused, !c.ends)
			same(t, "reuse by the same", r.succeed("GET", "/", Want{Private: &one}).Reused, true)
			same(t, "counting and logging", []bool{registry.Totals().Surpluses > 0, logs.FilterField(zap.String("service", "web")).Len() == 1}, []bool{c.ends, c.ends})
			neighbour.get()
			same(t, "reuse elsewhere", neighbour.get().Reused, true)
		})
	}
}

func TestLateTailThatMeetsTheNextRequestIsASurplus(t *testing.T) {
	p, _ := rawPod(t, func(path string) string { return map[string]string{"/next": "</html>"}[path] + emptyOK })
	r := addRoute(t, newRegistry(t, unprobed), over(p))
	r.get()
	wantError(t, r.send("GET", "/next", Want{}), message.ErrMalformed)
	same(t, "the surpluses", r.registry.Totals().Surpluses, 1)
}

func FuzzPassesForRequest(f *testing.F) {
	f.Add([]byte("GET / HTTP/1.1\r\nHost: a\r\n\r\n"))
	f.Add([]byte("/1./1."))
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(body)))
		if passes := passesForRequest(body); err == nil && r.ProtoMajor == 1 && !passes {
			t.Errorf("net/http takes %q for a request", body)
		}
	})
}
