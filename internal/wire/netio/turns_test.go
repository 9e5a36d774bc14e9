package netio

import (
	"crypto/tls"
	"os"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestHandshakeThatWaitsTooLongForItsTurnCostsNothing(t *testing.T) {
	dialled, accepted := pair(t, false)
	turns, _ := handshakeTurns()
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

func TestAnsweredHandshakeDoesNotWaitBehindNewOnes(t *testing.T) {
	dialled, accepted := pair(t, false)
	fresh, answered := handshakeTurns()
	ca, served := testpki.NewCA("ca"), make(chan error, 1)
	go func() {
		served <- accepted.ServerTLS(&tls.Config{Certificates: []tls.Certificate{ca.Issue("a.test").TLS()}})
	}()
	burst := func(tls.ConnectionState) error { // between the server's flight and the client's second
		for range cap(fresh) {
			fresh <- struct{}{}
			t.Cleanup(func() { <-fresh })
		}
		return nil
	}
	testkit.Must(t, dialled.ClientTLS(&tls.Config{RootCAs: ca.Pool(), ServerName: "a.test", VerifyConnection: burst}))
	testkit.Must(t, testkit.Receive(t, served))
	if len(answered) > 0 {
		t.Error("the turn was not given back")
	}
}
