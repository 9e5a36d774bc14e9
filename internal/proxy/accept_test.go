package proxy

import (
	"net/http"
	"sync"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func TestHelpersAcceptABacklogWithinTheLimit(t *testing.T) {
	const clients, limit = 100, 60
	r, p := simple(t, Config{MaxConnections: limit})
	r.maxHelpers = 3
	p.serve(func(http.ResponseWriter, *http.Request) {})
	l, err := netio.Adopt(testkit.ListenSocket(t, "tcp", "127.0.0.1:0"))
	testkit.Must(t, err)
	var waiting []*peer
	for range clients {
		waiting = append(waiting, dial(t, l.Addr().String()).send(get))
	}
	r.ServeHTTP(l)
	for _, client := range waiting[:limit] {
		client.expectStatus(200)
	}
	if open, _ := r.Connections(); open != limit {
		t.Fatalf("%d connections are open, want %d", open, limit)
	}
	for i, client := range waiting[limit:] {
		waiting[i].Close()
		client.expectStatus(200)
	}
}

func TestSlotsNeverExceedTheirLimitNorStrandAWaiter(t *testing.T) {
	s := slots{limit: 2, freed: make(chan struct{}, 1)}
	var takers sync.WaitGroup
	for range 8 {
		takers.Go(func() {
			for range 5000 {
				if !s.tryTake() {
					s.take(nil)
				}
				if n := s.count(); n > 2 {
					t.Errorf("%d are taken", n)
				}
				s.giveBack()
			}
		})
	}
	takers.Wait()
	if s.count() != 0 {
		t.Errorf("%d are left", s.count())
	}
}

// After a hand-over, HTTP/3 clients whose handshakes had begun are still let in.
func TestAShutdownThatWaitsKeepsNobodyFromASlot(t *testing.T) {
	s := slots{limit: 2, freed: make(chan struct{}, 1)}
	s.tryTake()
	var shutdown sync.WaitGroup
	waits := make(chan struct{}, 3)
	shutdown.Go(func() { s.await(func() bool { waits <- struct{}{}; return s.count() == 0 }, nil) })
	if <-waits; s.tryTake() {
		s.giveBack()
	} else {
		t.Error("a free slot is refused")
	}
	s.giveBack()
	shutdown.Wait()
}
