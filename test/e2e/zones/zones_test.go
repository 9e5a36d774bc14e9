//go:build e2e

// Package zones runs real routers in front of pods in three zones, inside a
// network namespace where nftables loses a zone and nobody tells the routers.
package zones

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

type scene struct {
	*zonelab.Lab
	t *testing.T
}

// inLab runs body in a namespace with that many pods in zones a, b and c.
func inLab(t *testing.T, a, b, c int, body func(scene)) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		testkit.Tool(t, "nft")
		lab, err := zonelab.Start(a, b, c)
		if err != nil {
			t.Fatal(err)
		}
		s := scene{lab, t}
		t.Cleanup(func() { testkit.Must(t, lab.Close()) })
		body(s)
	})
}

// router starts the router of a zone, with one route to all pods.
func (s scene) router(zone string, flags ...string) *testkit.Router {
	return testkit.StartRouter(s.t, append([]string{
		"--zone", zone, "--router-zones", "a,b,c", "--route", zonelab.Host + "=" + s.Endpoints(),
	}, flags...)...)
}

// awaitAnswers waits until n of the requests sent from now on are answered as wanted.
func (s scene) awaitAnswers(traffic *zonelab.Traffic, n int, what string, wanted func(zone string) bool) {
	s.t.Helper()
	from := traffic.Elapsed()
	testkit.Eventually(s.t, func() error {
		got := slices.DeleteFunc(traffic.Since(from), func(r zonelab.Request) bool { return r.Err != nil || !wanted(r.Zone) })
		if len(got) < n {
			return fmt.Errorf("%d answers came from %s, want %d", len(got), what, n)
		}
		return nil
	})
}

func (s scene) awaitZone(traffic *zonelab.Traffic, n int, zone string) {
	s.t.Helper()
	s.awaitAnswers(traffic, n, "zone "+zone, func(z string) bool { return z == zone })
}

// finish ends the traffic, and checks that no GET failed and no POST was doubled.
func (s scene) finish(traffic *zonelab.Traffic) (failedPosts int) {
	s.t.Helper()
	var gets, failedGets int
	var slowest time.Duration
	for _, r := range traffic.Stop() {
		switch {
		case r.Post && r.Err != nil:
			failedPosts++
		case r.Err != nil:
			if failedGets++; failedGets <= 3 {
				s.t.Errorf("the GET sent at %v failed after %v: %v", r.Sent, r.Latency, r.Err)
			}
		case !r.Post:
			gets, slowest = gets+1, max(slowest, r.Latency)
		}
	}
	posts, duplicated := s.Posts()
	s.t.Logf("%d GETs, %d failed, the slowest took %v; %d POSTs arrived, %d failed", gets, failedGets, slowest, posts, failedPosts)
	if posts == 0 || duplicated > 0 {
		s.t.Errorf("%d of %d POSTs arrived twice", duplicated, posts)
	}
	return failedPosts
}
