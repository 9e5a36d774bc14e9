//go:build e2e

package overload

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/flood"
)

// shortFloods stand for the others in a short run.
var shortFloods = []string{"downloads over TLS", "uploads over HTTP2", "huge ClientHellos", "unread last responses", "compression over HTTP2"}

// The sockets have the kernel's default buffers here, since those are much of
// what there is to keep within the limit.
func TestFloodsInASmallContainer(t *testing.T) {
	const limit = 128 << 20
	for _, kind := range flood.Kinds {
		if testkit.Sized(!slices.Contains(shortFloods, kind.Name), false) {
			continue
		}
		t.Run(kind.Name, func(t *testing.T) {
			testkit.InNamespace(t, func() {
				testkit.Run(t, "ip", "link", "set", "lo", "mtu", "1500")
				group, err := flood.NewCgroup(limit)
				testkit.Must(t, err)
				t.Cleanup(func() { testkit.Must(t, group.Remove()) })
				s, began := startUnder(t, group.Wrap), time.Now()
				rest, n := group.Usage(), kind.Connections(testkit.Sized[int64](3, 10)*limit)

				out := s.crowd.Run(t.Context(), kind, n, testkit.Sized(time.Second, 3*time.Second), group)
				if s.Exited() {
					t.Fatal("the router was killed")
				}
				if out.Joined < n {
					t.Errorf("only %d of %d connections were made", out.Joined, n)
				}
				if len(out.Failures) > 0 {
					t.Errorf("%d of the calm route's %d requests failed: %v", len(out.Failures), out.Requests, errors.Join(out.Failures[:min(len(out.Failures), 5)]...))
				}
				if out.Peak > limit {
					t.Errorf("with its sockets the router took %s", testkit.Bytes(out.Peak))
				}
				actions := s.metric("zonerouter_overload_actions_total")
				if actions == 0 {
					t.Error("the router has given up nothing, so that was no flood")
				}
				s.AwaitOutput("overloaded: ")
				s.awaitRecovery()
				s.Await(func() error {
					const kept = 20 << 20 // by Go's runtime and the kernel's caches
					if now := group.Usage(); now > rest+kept {
						return fmt.Errorf("the router has %s, and began with %s", testkit.Bytes(now), testkit.Bytes(rest))
					}
					if charged := testkit.Bytes(s.metric("zonerouter_memory_charged_bytes")); charged > 4*testkit.MB {
						return fmt.Errorf("%s are still charged", charged)
					}
					return nil
				})
				t.Logf("%d connections: %s at rest, %s at most, %s afterwards; %d given up or refused; %d calm requests, the slowest %v; %d log lines",
					n, testkit.Bytes(rest), testkit.Bytes(out.Peak), testkit.Bytes(group.Usage()), actions,
					out.Requests, out.Slowest.Round(time.Millisecond), s.wantQuietLog(began))
			})
		})
	}
}
