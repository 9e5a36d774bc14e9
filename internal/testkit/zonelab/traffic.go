package zonelab

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

// Client sends requests without cookies, and never sends one twice.
type Client struct{ host fasthttp.HostClient }

// NewClient returns a client of the router at addr.
func NewClient(addr string) *Client {
	return &Client{fasthttp.HostClient{Addr: addr, MaxConns: 5000, MaxIdemponentCallAttempts: 1}}
}

// Do sends a POST if there is a body, or else a GET, and returns the pod's name.
func (c *Client) Do(body string) (pod string, err error) {
	var request fasthttp.Request
	var response fasthttp.Response
	request.SetRequestURI("http://" + Host + "/")
	if body != "" {
		request.Header.SetMethod("POST")
		request.SetBodyString(body)
	}
	if err := c.host.DoTimeout(&request, &response, 40*time.Second); err != nil {
		return "", err
	}
	if response.StatusCode() != 200 {
		return "", fmt.Errorf("status %d", response.StatusCode())
	}
	return string(response.Body()), nil
}

// Request is one request of some [Traffic].
type Request struct {
	// Sent is when it was due, from the start. Latency counts from then too, so
	// that a sender that falls behind hides nothing.
	Sent, Latency time.Duration
	Post          bool
	// Zone is empty exactly when there is an Err.
	Zone string
	Err  error
}

// Traffic is requests at a steady rate, however long each one takes.
type Traffic struct {
	start   time.Time
	stop    func()
	senders sync.WaitGroup

	mu       sync.Mutex
	requests []Request
}

// Send starts traffic to the router at addr. Unless postEvery is zero, one
// request in that many is a POST with a body of its own.
func Send(addr string, rate, postEvery int) *Traffic {
	stopped, client := make(chan struct{}), NewClient(addr)
	t := &Traffic{start: time.Now(), stop: sync.OnceFunc(func() { close(stopped) })}
	t.senders.Go(func() {
		for n := 0; ; n++ {
			r := Request{Sent: time.Duration(n) * time.Second / time.Duration(rate), Post: postEvery > 0 && n%postEvery == 0}
			select {
			case <-stopped:
				return
			case <-time.After(r.Sent - t.Elapsed()):
				t.senders.Go(func() { t.send(client, r, n) })
			}
		}
	})
	return t
}

func (t *Traffic) send(client *Client, r Request, n int) {
	var body, pod string
	if r.Post {
		body = strconv.Itoa(n)
	}
	pod, r.Err = client.Do(body)
	r.Latency, r.Zone = t.Elapsed()-r.Sent, pod[:min(len(pod), 1)]
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests = append(t.requests, r)
}

// Elapsed returns the time since the start.
func (t *Traffic) Elapsed() time.Duration { return time.Since(t.start) }

// Since returns the finished requests that were due at or after from, in order.
func (t *Traffic) Since(from time.Duration) []Request {
	t.mu.Lock()
	requests := slices.Clone(t.requests)
	t.mu.Unlock()
	requests = slices.DeleteFunc(requests, func(r Request) bool { return r.Sent < from })
	slices.SortFunc(requests, func(a, b Request) int { return cmp.Compare(a.Sent, b.Sent) })
	return requests
}

// Stop sends no more, waits for the answers, and returns every request.
func (t *Traffic) Stop() []Request {
	t.stop()
	t.senders.Wait()
	return t.Since(0)
}
