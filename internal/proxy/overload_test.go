package proxy

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const getOther = "GET / HTTP/1.1|host: b.test||"

// governedRig has a.test, whose pod is returned, and b.test in another namespace.
func governedRig(t *testing.T, config Config, limits budget.Config) (*rig, *pod) {
	p := newPod(t)
	r := start(t, config, to(p.addr), to(named(t, "b"), at("b", "b.test", ""), func(s *shape) { s.ID.Namespace = "other" }))
	limits.Limit = func() int64 { return 1 << 40 }
	r.Govern(limits)
	return r, p
}

func (r *rig) awaitCause(want record.Cause) {
	r.t.Helper()
	for patience := time.After(testkit.Patience); ; {
		select {
		case got := <-r.causes:
			if got == want {
				return
			}
		case <-patience:
			r.t.Fatalf("no exchange ended with cause %q", want)
		}
	}
}

func TestANamespaceHasOnlyItsRequestsInFlight(t *testing.T) {
	r, p := governedRig(t, Config{}, budget.Config{NamespaceRequests: budget.Caps{Default: 1}})
	first := r.dial().send(get)
	server := p.accept().expect(get)
	_ = r.dial().send(get).expectStatus(503).expectEnd()
	r.wantCause(record.CauseNamespaceLimit)
	r.dial().send(getOther).expectStatus(200)
	r.wantCause(record.CauseNone)
	pass(server, first, ok)
	r.wantCause(record.CauseNone)
	pass(first, server, get)
}

func TestANamespaceHasOnlyItsConnections(t *testing.T) {
	r, p := governedRig(t, Config{}, budget.Config{NamespaceConnections: budget.Caps{ByNamespace: map[string]int{"ns": 1}}})
	p.serve(func(http.ResponseWriter, *http.Request) {})
	first := r.dial().send(get).expectStatus(200).send(get).expectStatus(200)
	r.dial().send(get).expectStatus(503)
	first.send(getOther).expectStatus(200) // and so it is the other namespace's
	r.dial().send(get).expectStatus(200).Close()
	testkit.Eventually(t, func() error {
		client := r.dial().send(get)
		defer client.Close()
		if _, status, _ := client.response(); status != 200 {
			return errors.New("a closed connection still counts")
		}
		return nil
	})
}

func TestNamespacesShareTheConnections(t *testing.T) {
	const limit = 40
	r, p := governedRig(t, Config{MaxConnections: limit}, budget.Config{})
	var hung atomic.Int32
	p.serve(func(_ http.ResponseWriter, req *http.Request) {
		hung.Add(1)
		<-req.Context().Done()
	})
	for range limit {
		r.dial().send(get)
	}
	testkit.Eventually(t, func() error {
		if hung.Load() < limit*9/10 {
			return errors.New("the connections are not taken yet")
		}
		return nil
	})
	for range limit / 4 { // more than were kept free
		r.dial().send(getOther).expectStatus(200)
	}
	r.awaitCause(record.CauseShed)
}

func TestIdleConnectionsMakeRoom(t *testing.T) {
	const limit = 20
	r, _ := governedRig(t, Config{MaxConnections: limit}, budget.Config{})
	oldest := r.dial().send(getOther).expectStatus(200)
	testkit.Eventually(t, func() error { // its idle time begins a little after its response
		if census := (&governed{Server: r.Server}).Census(nil); len(census) != 1 || census[0].State != budget.Idle {
			return errors.New("it is not idle yet")
		}
		return nil
	})
	for range limit {
		r.dial().send(getOther).expectStatus(200)
	}
	testkit.Must(t, oldest.expectEnd())
}

func (r *rig) awaitHolding(state budget.State) (found budget.Holding) {
	r.t.Helper()
	testkit.Eventually(r.t, func() error {
		for _, found = range (&governed{Server: r.Server}).Census(nil) {
			if found.State == state && found.Tenant != nil {
				return nil
			}
		}
		return errors.New("the census has no such line")
	})
	return found
}

func TestAStalledDownloadIsFoundAndShed(t *testing.T) {
	r, p := governedRig(t, Config{}, budget.Config{})
	client := r.dial().send(get)
	server := p.accept().expect(get)
	if waiting := r.awaitHolding(budget.Busy); waiting.Bytes < netio.ExchangeCost {
		t.Errorf("a request is charged %d", waiting.Bytes)
	}
	server.send("HTTP/1.1 200 OK|content-length: 99999999999||").jam()
	h := r.awaitHolding(budget.Stalled)
	if *h.Tenant != (budget.Tenant{Namespace: "ns", Name: "a"}) || h.Descriptors != 2 || !h.Client.IsLoopback() {
		t.Errorf("the census has %+v of %v", h, h.Tenant)
	}
	h.Holder.Shed(h.Stream)
	r.wantCause(record.CauseShed)
	if _, err := io.Copy(io.Discard, client); err == nil {
		t.Error("the cut response ended cleanly")
	}
}

func TestSheddingAStreamSparesItsNeighbours(t *testing.T) {
	r, p := governedRig(t, Config{}, budget.Config{})
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	fetch := func(host string) (*http.Response, error) {
		request, _ := http.NewRequestWithContext(t.Context(), "GET", "http://"+r.http, nil)
		request.Host = host
		return transport.RoundTrip(request)
	}
	p.serve(func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 64<<10))
		}
	})
	stalled, err := fetch("a.test")
	testkit.Must(t, err)
	defer stalled.Body.Close()
	var h budget.Holding
	testkit.Eventually(t, func() error {
		if h = r.awaitHolding(budget.Stalled); h.Stream == 0 {
			return errors.New("only the socket is full, while the stream's window lasts")
		}
		return nil
	})
	h.Holder.Shed(h.Stream)
	r.wantCause(record.CauseShed)
	if _, err := io.Copy(io.Discard, stalled.Body); err == nil || h.Stream == 0 {
		t.Errorf("stream %d ended with %v", h.Stream, err)
	}
	next, err := fetch("b.test")
	testkit.Must(t, err)
	next.Body.Close()
	if open, _ := r.Connections(); open != 1 || next.StatusCode != 200 {
		t.Errorf("%d connections, and status %d", open, next.StatusCode)
	}
}
