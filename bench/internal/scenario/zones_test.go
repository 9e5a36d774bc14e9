package scenario

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

func TestFiguresOfAZoneLoss(t *testing.T) {
	const ms = time.Millisecond
	run := timeline{lost: 1000 * ms, back: 5000 * ms, end: 9000 * ms, requests: []zonelab.Request{
		{Sent: 0, Latency: ms, Zone: "a"},
		{Sent: 500 * ms, Latency: ms, Zone: "b"},
		{Sent: 999 * ms, Latency: 600 * ms, Zone: "b"},
		{Sent: 2000 * ms, Latency: 1500 * ms, Err: errors.New("status 502")},
		{Sent: 3500 * ms, Latency: 7 * ms, Zone: "c"},
		{Sent: 6500 * ms, Latency: ms, Zone: "a"},
	}}
	describe := func() string {
		var figures []string
		for _, f := range run.outcome().Figures {
			figures = append(figures, fmt.Sprint(f.Values, f.Met()))
		}
		return strings.Join(figures, ", ")
	}
	const first = "[1] false, [2] false, [1500] false, [7] true, [50] false, "
	if got := describe(); got != first+"[1.5] true" {
		t.Errorf("got %s", got)
	}
	run.requests = run.requests[:5]
	if got := describe(); got != first+"[] false" {
		t.Errorf("when the zone stays unused, got %s", got)
	}
}
