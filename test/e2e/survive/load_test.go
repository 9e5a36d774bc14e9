//go:build e2e

package survive

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/cookiejar"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// load is clients that each do one thing again and again, until it is stopped.
type load struct {
	t  *testing.T
	at testkit.Ports
	// faulty excuses every failure but corrupt content.
	faulty bool

	stopping context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
	workers  []*worker
	// closers close the clients' connections.
	closers []func()
	// posts counts the POSTs that succeeded.
	posts atomic.Int64
}

type worker struct {
	name         string
	done, failed atomic.Int64
}

func newLoad(t *testing.T, at testkit.Ports) *load {
	l := &load{t: t, at: at}
	l.stopping, l.cancel = context.WithCancel(context.Background())
	t.Cleanup(l.stop)
	return l
}

// repeat calls do, with pauses of that mean length.
func (l *load) repeat(name string, pause time.Duration, do func(context.Context) error) {
	w := &worker{name: name}
	l.workers = append(l.workers, w)
	l.running.Go(func() {
		for {
			select {
			case <-l.stopping.Done():
				return
			case <-time.After(rand.N(2*pause + 1)):
			}
			ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
			err := do(ctx)
			cancel()
			if err == nil {
				w.done.Add(1)
			} else if first := w.failed.Add(1) == 1; first && !l.faulty || errors.Is(err, errCorrupt) {
				l.t.Errorf("%s %s: %v", time.Now().Format(time.StampMilli), name, err)
			}
		}
	})
}

func (l *load) client(major int) *http.Client {
	client := newClient(l.t, l.at, major)
	l.closers = append(l.closers, client.CloseIdleConnections)
	return client
}

func (l *load) grpcStreams(r route) opener {
	open, conn := grpcStreams(l.t, l.at, r)
	l.closers = append(l.closers, func() { conn.Close() })
	return open
}

func (l *load) call(c call, major int, client *http.Client, pause time.Duration) {
	name := fmt.Sprintf("HTTP/%d %s of %d bytes to %s (new connection: %t, cookies: %t)", major, c.method, c.size, c.id, c.once, client.Jar != nil)
	l.repeat(name, pause, func(ctx context.Context) error {
		_, err := c.send(ctx, client)
		if err == nil && c.method == "POST" {
			l.posts.Add(1)
		}
		return err
	})
}

// request sends GETs and POSTs by every route of a service, in both versions
// of HTTP, on kept and on new connections, with and without cookies.
func (l *load) request(v *service, pause time.Duration) {
	for _, r := range v.routes {
		for major := 1; major <= 2; major++ {
			if major == 2 && r.routeKind == plain {
				continue
			}
			// Each HTTP/1.1 worker has a connection of its own. The others share one.
			client := func() *http.Client { return l.client(major) }
			if major == 2 {
				client = sync.OnceValue(client)
			}
			l.call(call{route: r, method: "POST", size: 1000, once: true}, major, l.client(major), max(pause, 100*time.Millisecond))
			if r.routeKind == passthrough {
				continue // A kept connection would stay with its pod, whatever the router does.
			}
			l.call(call{route: r, method: "GET", size: 1000}, major, client(), pause)
			l.call(call{route: r, method: "POST", size: 1000}, major, client(), pause)
			l.call(call{route: r, method: "POST", size: 100_000, wait: 200 * time.Millisecond}, major, client(), pause)
			loyal := l.client(major)
			loyal.Jar, _ = cookiejar.New(nil) // It never fails.
			l.call(call{route: r, method: "POST", size: 1000}, major, loyal, pause)
		}
	}
}

// hold opens streams, which each echo a message about once a second.
func (l *load) hold(name string, count int, open opener) {
	for range count {
		ctx, abort := context.WithCancel(context.Background())
		watchdog := time.AfterFunc(testkit.Patience, abort)
		s, err := open(ctx)
		watchdog.Stop()
		testkit.Must(l.t, err)
		l.repeat(name, time.Second, func(limit context.Context) error {
			defer context.AfterFunc(limit, abort)()
			return s.echo()
		})
		l.closers = append([]func(){func() {
			defer abort()
			if err := errors.Join(s.echo(), s.finish()); err != nil && !l.t.Failed() {
				l.t.Errorf("%s did not last to the end: %v", name, err)
			}
		}}, l.closers...)
	}
}

// awaitEach waits until every worker has succeeded once more.
func (l *load) awaitEach() {
	l.t.Helper()
	before := make([]int64, len(l.workers))
	for i, w := range l.workers {
		before[i] = w.done.Load()
	}
	testkit.Eventually(l.t, func() error {
		for i, w := range l.workers {
			if w.done.Load() == before[i] && !l.t.Failed() {
				return fmt.Errorf("%s does not succeed", w.name)
			}
		}
		return nil
	})
}

// stop lets the workers finish what they are doing, and closes their connections.
func (l *load) stop() {
	l.cancel()
	l.running.Wait()
	for _, closer := range l.closers {
		closer()
	}
	l.closers = nil
}

func (l *load) tally() (done, failed int64) {
	for _, w := range l.workers {
		done, failed = done+w.done.Load(), failed+w.failed.Load()
	}
	return done, failed
}

func (l *load) String() string {
	done, failed := l.tally()
	return fmt.Sprintf("%d of %d failed", failed, done+failed)
}
