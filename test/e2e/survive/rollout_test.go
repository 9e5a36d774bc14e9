//go:build e2e

package survive

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestReplacingEveryPod(t *testing.T) {
	t.Parallel()
	fromEachSource(t, 10*time.Minute, func(s *site) {
		web := s.startService("web", "", testkit.Sized([]string{"a", "b"}, []string{"a", "a", "b", "b", "c", "c"})...)
		r := s.startRouter()
		l := newLoad(s.T, r.Ports)
		l.request(web, testkit.Sized(30*time.Millisecond, 10*time.Millisecond))
		l.awaitEach()

		var gone []*pod
		for range testkit.Sized(1, 4) * len(web.pods) {
			gone = append(gone, web.replaceOldest(func(old *pod) {
				web.terminate(old)
				old.preStop(l)
				old.shutDown()
			}))
		}
		l.awaitEach()
		l.stop()
		r.wantNoPanic()
		wantEachPostOnce(s, l, slices.Concat(gone, web.pods))
		s.Logf("%d pods replaced; requests: %s, with %d POSTs", len(gone), l, l.posts.Load())
	})
}

// A pod without a preStop hook is gone before the router hears of it. Only what
// can be replayed is safe then, since it may close a connection under a request.
func TestReplacingPodsThatDoNotWait(t *testing.T) {
	t.Parallel()
	fromFiles(t, 10*time.Minute, func(s *site) {
		web := s.startService("web", "", "a", "a", "b", "c")
		r := s.startRouter()
		l := newLoad(s.T, r.Ports)
		for _, kind := range []routeKind{edge, edgeH2C, reencrypt, reencryptH2} {
			for major := 1; major <= 2; major++ {
				for _, wait := range []time.Duration{0, 50 * time.Millisecond} {
					l.call(call{route: web.routes[kind], method: "GET", size: 1000, wait: wait}, major, l.client(major), time.Millisecond)
				}
			}
		}
		l.awaitEach()
		replacements := testkit.Sized(4, 40)
		for range replacements {
			web.replaceOldest(func(old *pod) {
				old.shutDown()
				l.awaitEach()
				web.terminate(old)
			})
		}
		l.stop()
		r.wantNoPanic()
		s.Logf("%d pods replaced; GETs: %s", replacements, l)
	})
}

func (v *service) terminate(p *pod) {
	p.terminating = true
	v.list(v.pods...)
}

// replaceOldest does what a Deployment does, and returns the pod that has gone.
func (v *service) replaceOldest(stop func(*pod)) *pod {
	old := v.pods[0]
	young := v.site.startPod(old.zone)
	v.pods = append(v.pods, young)
	v.list(v.pods...)
	testkit.Eventually(v.site, func() error {
		if young.requests.Load() == 0 {
			return fmt.Errorf("%s gets no request", young.name)
		}
		return nil
	})

	stop(old)
	v.pods = v.pods[1:]
	v.list(v.pods...)
	return old
}

// preStop stands for the hook with which a pod waits for routers to hear of its
// end. It waits for a run of requests that all go elsewhere, and not for a time,
// which a busy machine could outlast.
func (p *pod) preStop(l *load) {
	const run = 150
	var own, from int64 = -1, 0
	testkit.Eventually(p.site, func() error {
		all, _ := l.tally()
		if now := p.requests.Load(); now != own {
			own, from = now, all
		}
		if all-from < run {
			return fmt.Errorf("%s still gets requests", p.name)
		}
		return nil
	})
}

func wantEachPostOnce(s *site, l *load, pods []*pod) {
	var arrived int64
	for _, p := range pods {
		arrived += p.posts.Load()
	}
	if answered := l.posts.Load(); arrived != answered {
		s.Errorf("%d POSTs reached the pods, and %d were answered", arrived, answered)
	}
}

func TestDrainingOneRouterOfTwo(t *testing.T) {
	t.Parallel()
	// Without a delay, the router closes its ports while the balancer still uses them.
	for _, delay := range []string{"1s", "0s"} {
		t.Run("after a delay of "+delay, func(t *testing.T) {
			t.Parallel()
			fromFiles(t, 10*time.Minute, func(s *site) { restartRouters(s, "--shutdown-delay="+delay) })
		})
	}
}

func restartRouters(s *site, flag string) {
	web := s.startService("web", "", "a", "b", "c")
	routers := []router{s.startRouter(flag), s.startRouter(flag)}
	front := startBalancer(s.T)
	for _, r := range routers {
		front.add(r.Ports)
	}
	l := newLoad(s.T, front.Ports)
	l.request(web, testkit.Sized(30*time.Millisecond, 10*time.Millisecond))
	l.awaitEach()

	restarts := testkit.Sized(1, 10)
	var longest time.Duration
	for range restarts {
		old, began := routers[0], time.Now()
		if old.scrape().sum("zonerouter_requests_total") == 0 {
			s.Fatal("the router that is to be drained has had no request")
		}
		old.Signal(syscall.SIGTERM)
		if code := old.Wait(); code != 0 {
			s.Errorf("the router exited with %d", code)
		}
		longest = max(longest, time.Since(began))
		old.wantNoPanic()
		routers = append(routers[1:], s.startRouter(flag))
		front.add(routers[1].Ports)
		l.awaitEach()
	}
	l.stop()
	wantEachPostOnce(s, l, web.pods)
	s.Logf("%d routers drained, the slowest in %s; requests: %s, with %d POSTs; %d connections were refused and moved",
		restarts, longest.Round(10*time.Millisecond), l, l.posts.Load(), front.moved.Load())
}
