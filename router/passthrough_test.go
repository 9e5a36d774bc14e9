package router_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// splitConn sends its first write in two segments.
type splitConn struct {
	net.Conn
	at int
}

func (c *splitConn) Write(p []byte) (int, error) {
	at := c.at
	if c.at = 0; at > 0 {
		if n, err := c.Conn.Write(p[:at]); err != nil {
			return n, err
		}
		time.Sleep(50 * time.Millisecond) // The pause is the input.
	}
	n, err := c.Conn.Write(p[at:])
	return at + n, err
}

func TestPassthroughWaitsForTheWholeClientHello(t *testing.T) {
	t.Parallel()
	certificate := testpki.NewCA("ca").Issue("pass.test")
	pod := NewTLSPod(t, "pod", certificate)
	r := Start(t, Route("pass.test").Passthrough().To(pod), Settings{"--inspect-delay=1m"})

	// The protocols make the ClientHello larger than 2 kB.
	config := &tls.Config{InsecureSkipVerify: true, NextProtos: append(slices.Repeat([]string{strings.Repeat("x", 250)}, 8), "http/1.1")}
	for _, at := range []int{1, 1400} {
		client := &http.Client{Transport: &http.Transport{
			TLSClientConfig: config, DisableKeepAlives: true,
			DialContext: func(context.Context, string, string) (net.Conn, error) {
				conn, err := net.Dial("tcp", r.HTTPS)
				return &splitConn{conn, at}, err
			},
		}}
		Fetch(t, client, "https://pass.test/").WantPod(pod).WantCertificate(certificate)
	}
}
