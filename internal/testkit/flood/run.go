package flood

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Outcome is what a flood did to a proxy.
type Outcome struct {
	// Joined is how many of the flood's connections were made.
	Joined int
	// Peak is the most memory that the cgroup had, its sockets included.
	Peak int64
	// These describe the requests to calm.test.
	Requests int
	Failures []error
	Slowest  time.Duration
}

// Gather connects n clients, many at a time, or fewer if ctx ends.
func (c *Clients) Gather(ctx context.Context, n int, join func(*Clients) net.Conn) {
	const atOnce = 64
	defer context.AfterFunc(ctx, c.Leave)()
	var joined atomic.Int64
	var dialling sync.WaitGroup
	for range atOnce {
		dialling.Go(func() {
			for joined.Add(1) <= int64(n) && ctx.Err() == nil {
				join(c)
			}
		})
	}
	dialling.Wait()
}

// Run floods a proxy with n connections, holds them for a while, and leaves. All
// the time it uses calm.test, from the same address, as its ordinary clients would.
// It stops early if ctx ends.
func (c *Clients) Run(ctx context.Context, kind Kind, n int, hold time.Duration, group *Cgroup) (out Outcome) {
	var mu sync.Mutex
	var watching sync.WaitGroup
	done := make(chan struct{})
	every := func(pause time.Duration, f func()) {
		watching.Go(func() {
			for {
				f()
				select {
				case <-done:
					return
				case <-time.After(pause):
				}
			}
		})
	}
	every(5*time.Millisecond, func() { out.Peak = max(out.Peak, group.Usage()) })
	for _, visitor := range []struct {
		scheme string
		anew   bool
	}{{"http", false}, {"http", true}, {"https", false}, {"https", true}} {
		client := c.calmClient(visitor.scheme, visitor.anew)
		defer client.CloseIdleConnections()
		every(20*time.Millisecond, func() {
			began := time.Now()
			err := post(ctx, client, visitor.scheme+"://calm.test/")
			mu.Lock()
			defer mu.Unlock()
			if out.Requests, out.Slowest = out.Requests+1, max(out.Slowest, time.Since(began)); err != nil {
				out.Failures = append(out.Failures, err)
			}
		})
	}
	before := c.Dialled.Load()
	c.Gather(ctx, n, kind.Join)
	select {
	case <-ctx.Done():
	case <-time.After(hold):
	}
	close(done)
	watching.Wait()
	c.Leave()
	out.Joined = int(c.Dialled.Load() - before)
	return out
}

// Visit makes one request to calm.test, over TLS.
func (c *Clients) Visit(ctx context.Context) error {
	return post(ctx, c.calmClient("https", true), "https://calm.test/")
}

func (c *Clients) calmClient(scheme string, anew bool) *http.Client {
	addr := map[string]string{"http": c.HTTP, "https": c.HTTPS}[scheme]
	return &http.Client{Timeout: patience / 2, Transport: &http.Transport{
		DisableKeepAlives: anew, ForceAttemptHTTP2: !anew, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	}}
}

// post uses a method that the client does not repeat, which would hide a failure.
func post(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, "POST", url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode == 200 {
		return err
	}
	return fmt.Errorf("%s answers %s", url, response.Status)
}
