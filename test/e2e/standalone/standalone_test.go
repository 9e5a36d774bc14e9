//go:build e2e

// Package standalone tests the router without a cluster: the examples and the
// manual as they are written, and the jobs of a load balancer.
package standalone

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func example(t *testing.T, path string) string {
	return filepath.Join(testkit.Root(t), "examples", path)
}

// run starts a router on the ports that its flags and files give, so it is for
// a network namespace only.
func run(t *testing.T, host string, args ...string) *testkit.Router {
	t.Helper()
	r := &testkit.Router{Process: testkit.Start(t, testkit.Command(t, args...)), Ports: testkit.Ports{Admin: host + ":1936"}}
	r.AwaitReady()
	return r
}

// serve answers every request with a name and the address of the first client.
// It speaks TLS if it is given a certificate.
func serve(t *testing.T, address, name string, cert *testpki.Cert) (server *http.Server) {
	t.Helper()
	pod := testkit.NewPodAt(t, address)
	pod.Tune = func(s *http.Server) { server = s }
	if cert != nil {
		pod.TLS = &tls.Config{Certificates: []tls.Certificate{cert.TLS()}}
	}
	pod.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Client", r.Header.Get("X-Forwarded-For"))
		if r.TLS != nil {
			w.Header().Set("Server-Name", r.TLS.ServerName)
		}
		fmt.Fprint(w, name)
	})
	pod.Start()
	return server
}

// client makes each request on a new connection, and accepts any certificate.
type client struct {
	// from and to, if set, are the IP addresses of its connections.
	from, to string
	cookie   string
	timeout  time.Duration
}

// get returns the body of a 200 response, and its header.
func (c client) get(url string) (string, http.Header, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(c.from)}}
	httpClient := http.Client{Timeout: cmp.Or(c.timeout, testkit.Patience), Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			host, port, _ := net.SplitHostPort(address)
			return dialer.DialContext(ctx, network, net.JoinHostPort(cmp.Or(c.to, host), port))
		},
	}}
	request, err := http.NewRequest("GET", url, nil)
	if err != nil {
		return "", nil, err
	}
	if c.cookie != "" {
		request.Header.Set("Cookie", c.cookie)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return "", nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s", url, response.Status)
	}
	return string(body), response.Header, err
}

// answers returns nil if the body starts with want.
func (c client) answers(url, want string) error {
	got, _, err := c.get(url)
	if err == nil && !strings.HasPrefix(got, want) {
		return fmt.Errorf("%s answers %q, not %q", url, got, want)
	}
	return err
}

func (c client) await(t *testing.T, url, want string) {
	t.Helper()
	testkit.Eventually(t, func() error { return c.answers(url, want) })
}

// vanish drops every packet to and from a prefix, in the test's own namespace.
func vanish(t *testing.T, prefix string) {
	t.Helper()
	testkit.Run(t, "nft", fmt.Sprintf(
		"table ip lost { chain in { type filter hook input priority 0; ip daddr %s drop; ip saddr %[1]s drop; }; }", prefix))
}
