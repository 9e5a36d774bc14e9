package upstream

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

func wantError(t *testing.T, o outcome, want error) {
	t.Helper()
	if !errors.Is(o.err, want) {
		t.Errorf("got %+v, want %v", o, want)
	}
}

func TestRefusingPodCostsNoRequestAndIsEjected(t *testing.T) {
	dead, live := deadPod(t, "dead", ""), newPod(t, "live", "", nil)
	registry := newRegistry(t, unprobed)
	r := addRoute(t, registry, over(dead, live))
	for range 20 {
		r.succeed("POST", "/", Want{})
	}
	same(t, "the live pod's requests", live.Requests.Load(), 20)
	same(t, "the retries", registry.Totals().Retries, 3)
	same(t, "the dead pod's state", r.status(dead).State, healthcheck.Ejected)
	await(t, "the failovers", func() int { return len(registry.Failovers()) }, 1)
	if f := registry.Failovers()[0]; f.Pod != "dead" || f.Service != "web" || f.To != healthcheck.Ejected || f.Cause == "" {
		t.Errorf("the failover is %+v", f)
	}
}

func TestRetryGoesToAnotherZone(t *testing.T) {
	for range 8 {
		dead := deadPod(t, "dead", "a")
		registry := newRegistry(t, unprobed)
		registry.SetLocality("a", nil)
		r := addRoute(t, registry, over(dead, newPod(t, "near", "a", nil), newPod(t, "far", "b", nil)))
		o := r.succeed("POST", "/", r.to(dead))
		if o.pod != "far" || o.Retries != 1 || !o.Moved || o.pinned || o.Crossing != record.CrossingFailover {
			t.Fatalf("got %+v", o)
		}
	}
}

func TestRetriesAreLimited(t *testing.T) {
	var pods []*pod
	for _, name := range "abcdef" {
		pods = append(pods, deadPod(t, string(name), ""))
	}
	o := addRoute(t, newRegistry(t, unprobed), over(pods...)).send("GET", "/", Want{})
	wantError(t, o, ErrConnect)
	if o.Retries != maxRetries || o.phase != record.PhaseConnect || errors.Is(o.err, message.ErrNoResponse) {
		t.Errorf("got %+v", o)
	}
}

func TestOnlyEndpointIsRetriedAfterAPause(t *testing.T) {
	t.Parallel()
	p := deadPod(t, "p", "")
	r := addRoute(t, newRegistry(t, unprobed), over(p))
	started := false
	o := r.succeed("POST", "/", Want{Watcher: watcher(func() error {
		if !started {
			started = true
			p.start()
		}
		return nil
	})})
	if o.Retries != 1 || o.Moved || o.Connect < time.Second {
		t.Errorf("got %+v", o)
	}
}

func TestClientThatLeavesEndsThePause(t *testing.T) {
	t.Parallel()
	gone := errors.New("gone")
	r := addRoute(t, newRegistry(t, unprobed), over(deadPod(t, "p", "")))
	wantError(t, r.send("GET", "/", Want{Watcher: watcher(func() error { return gone })}), gone)
}

func TestOnlyReplayableRequestsAreSentTwice(t *testing.T) {
	closing, near, far := newPod(t, "closing", "a", hangUp), newPod(t, "near", "a", nil), newPod(t, "far", "b", nil)
	r := addRoute(t, newRegistry(t, unprobed), over(closing, near, far))
	wantError(t, r.send("POST", "/", r.to(closing)), message.ErrNoResponse)
	same(t, "the requests elsewhere", near.Requests.Load()+far.Requests.Load(), 0)
	for range 5 {
		if o := r.succeed("GET", "/", r.to(closing)); o.pod != "far" || !o.Replayed {
			t.Errorf("got %+v", o)
		}
	}
	same(t, "the closing pod's state", r.status(closing).State, healthcheck.Up)
}

func TestRequestThatRacesAnIdleCloseGetsAFreshConnection(t *testing.T) {
	p := deadPod(t, "p", "a").script(func(c net.Conn, in *bufio.Reader) {
		_, _ = http.ReadRequest(in)
		_, _ = io.WriteString(c, emptyOK)
		_, _ = http.ReadRequest(in)
	})
	r := addRoute(t, newRegistry(t, unprobed), over(p, newPod(t, "other", "b", nil)))
	want := r.to(p)
	r.succeed("GET", "/", want)
	if o := r.succeed("GET", "/", want); o.pod != "p" || !o.Replayed || o.Reused || !o.pinned {
		t.Errorf("got %+v", o)
	}
	wantError(t, r.send("POST", "/", want), message.ErrNoResponse)
	same(t, "the connections", p.Accepted.Load(), 2)
}

func TestWhatIsNotReplayed(t *testing.T) {
	t.Parallel()
	gone := errors.New("gone")
	for name, c := range map[string]struct {
		answer string
		stay   bool
		want   Want
		err    error
	}{
		"part of a head":    {answer: "HTTP/1.1 200 O", err: io.ErrUnexpectedEOF},
		"a bad answer":      {answer: "hello\r\n\r\n", err: message.ErrMalformed},
		"a slow answer":     {stay: true, want: Want{Timeout: 600 * time.Millisecond}, err: os.ErrDeadlineExceeded},
		"a departed client": {stay: true, want: Want{Watcher: watcher(func() error { return gone })}, err: gone},
	} {
		t.Run(name, func(t *testing.T) {
			p := deadPod(t, "p", "a").script(func(conn net.Conn, in *bufio.Reader) {
				_, _ = http.ReadRequest(in)
				if _, _ = io.WriteString(conn, c.answer); c.stay {
					_, _ = in.ReadByte()
				}
			})
			other := newPod(t, "other", "b", nil)
			registry := newRegistry(t, unprobed)
			r := addRoute(t, registry, over(p, other))
			c.want.Cookie = r.to(p).Cookie
			wantError(t, r.send("GET", "/", c.want), c.err)
			same(t, "the connections", p.Accepted.Load()+other.Accepted.Load(), 1)
			same(t, "the changes of health", registry.Totals().Changes, [health.States]uint64{})
		})
	}
}

func TestReplayThatCannotConnectIsStillABadGateway(t *testing.T) {
	closing := newPod(t, "closing", "a", hangUp)
	r := addRoute(t, newRegistry(t, unprobed), over(closing, deadPod(t, "b", "b"), deadPod(t, "c", "c"), deadPod(t, "d", "d"), deadPod(t, "e", "e")))
	wantError(t, r.send("GET", "/", r.to(closing)), message.ErrNoResponse)
	same(t, "the requests", closing.Requests.Load(), 1)
}

func TestReplaysStopWhereTheyDoNotHelp(t *testing.T) {
	t.Parallel()
	poisoned := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/poison" {
			hangUp(w, r)
		}
	}
	closing, b := newPod(t, "closing", "a", hangUp), newPod(t, "b", "b", poisoned)
	registry := newRegistry(t, unprobed)
	r := addRoute(t, registry, over(closing, b))
	want := r.to(closing)
	for range 2 * replayCredit / replayCost {
		r.succeed("GET", "/", want)
	}
	for i := 0; registry.Totals().ReplaysDenied == 0; i++ {
		before := closing.Requests.Load() + b.Requests.Load()
		wantError(t, r.send("GET", "/poison", want), message.ErrNoResponse)
		if sent := closing.Requests.Load() + b.Requests.Load() - before; sent > 2 || i > 5000 {
			t.Fatalf("request %d was sent %d times", i, sent)
		}
	}
	await(t, "a replay's status", func() int { return r.send("GET", "/", want).status }, 200)
}
