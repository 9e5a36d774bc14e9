package netio

import (
	"crypto/tls"
	"os"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestHandshakeThatWaitsTooLongForItsTurnCostsNothing(t *testing.T) {
	dialled, accepted := pair(t, false)
	turns := handshakeTurns()
	for range cap(turns) {
		turns <- struct{}{}
	}
	greeted, served := make(chan error), make(chan error)
	go func() { greeted <- dialled.ClientTLS(&tls.Config{ServerName: "shop.test"}) }()
	testkit.Must(t, accepted.WaitRead())
	const limit = 20 * time.Millisecond
	accepted.SetDeadline(Now().Add(limit))
	go func() {
		served <- accepted.ServerTLS(&tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			t.Error("the ClientHello was processed")
			return nil, nil
		}})
	}()
	time.Sleep(2 * limit)
	for range cap(turns) {
		<-turns
	}
	wantError(t, testkit.Receive(t, served), os.ErrDeadlineExceeded)
	if len(turns) > 0 {
		t.Error("the turn was not given back")
	}
	accepted.Close()
	_ = testkit.Receive(t, greeted) // It fails, with no answer.
}
