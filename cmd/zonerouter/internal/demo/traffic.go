package demo

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// One request goes out every tick, without a cookie, so each is balanced anew.
	tick = 10 * time.Millisecond
	// window is how many of the latest requests the shares describe.
	window   = 100
	barWidth = 8
)

// tally counts what the clients have seen.
type tally struct {
	// latest holds the zone that answered each request, or "" for a failure.
	latest       [window]string
	sent, failed int
}

// watch sends requests to the router, and shows how they fare, until ctx ends.
func watch(ctx context.Context, router netip.AddrPort, site *site, screen *screen) {
	client := &fasthttp.HostClient{Addr: router.String(), MaxIdemponentCallAttempts: 1}
	defer client.CloseIdleConnections()
	var t tally
	// Requests do not wait for each other, or a zone that hangs would stop them all.
	answers := make(chan string)
	for ticks := time.Tick(tick); ; {
		var zone string
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			go func() {
				select {
				case answers <- fetch(client):
				case <-ctx.Done():
				}
			}()
			continue
		case zone = <-answers:
		}
		if ctx.Err() != nil {
			return // The router is stopping, which is no failure.
		}
		t.add(zone)
		if t.sent%10 == 0 {
			screen.show(t.line(site.Failed()))
		}
	}
}

func fetch(client *fasthttp.HostClient) (zone string) {
	var request fasthttp.Request
	var response fasthttp.Response
	request.SetRequestURI("http://" + shopHost + "/")
	if err := client.DoTimeout(&request, &response, 3*time.Second); err != nil {
		return ""
	}
	return string(response.Header.Peek(zoneHeader))
}

func (t *tally) add(zone string) {
	t.latest[t.sent%window] = zone
	t.sent++
	if zone == "" {
		t.failed++
	}
}

// line returns each zone's share and the failures, within 80 columns.
func (t *tally) line(down []string) string {
	latest := t.latest[:min(t.sent, window)]
	var b strings.Builder
	for _, zone := range zoneNames {
		count := 0
		for _, answered := range latest {
			if answered == zone {
				count++
			}
		}
		filled := (count*barWidth + len(latest)/2) / len(latest)
		bar := strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled)
		if slices.Contains(down, zone) {
			bar = "  DOWN  "
		}
		fmt.Fprintf(&b, "%s %s %3d%%   ", zone, bar, count*100/len(latest))
	}
	fmt.Fprintf(&b, "%d of %d failed", t.failed, t.sent)
	return b.String()
}
