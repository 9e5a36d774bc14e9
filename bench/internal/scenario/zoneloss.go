package scenario

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

// settling is how long after the loss requests may still be slow.
const settling = 2 * time.Second

// zoneLoss measures what clients see when the router's own zone vanishes without
// a word, and comes back. nftables drops the zone's packets, and the router's
// configuration is left as it is. A missed target is a figure, and not an error.
func zoneLoss(ctx context.Context, e *env, router proxies.Proxy) error {
	return e.inZones(ctx, router, func(lab *zonelab.Lab, process *child.Process) error {
		var t timeline
		traffic := zonelab.Send(fixedHTTP, size(e, 500, 100), 0)
		for _, phase := range []struct {
			length time.Duration
			end    *time.Duration
			then   func() error
		}{
			{size(e, 4*time.Second, 300*time.Millisecond), &t.lost, func() error { return lab.Break(home, zonelab.Silent) }},
			{size(e, 8*time.Second, time.Second), &t.back, lab.Mend},
			{size(e, 8*time.Second, 300*time.Millisecond), &t.end, func() error { return nil }},
		} {
			pause.For(ctx, phase.length)
			*phase.end = traffic.Elapsed() // It is read before the change, which errs against the router.
			if err := cmp.Or(ctx.Err(), phase.then()); err != nil {
				process.Stop() // which ends the requests that wait
				traffic.Stop()
				return err
			}
		}
		t.requests = traffic.Stop()
		out := t.outcome()
		e.Figures, e.Timeline, e.Notes = append(e.Figures, out.Figures...), out.Timeline, out.Notes
		return nil
	})
}

type timeline struct {
	requests        []zonelab.Request
	lost, back, end time.Duration
}

func (t timeline) outcome() result.Outcome {
	o := result.Outcome{Timeline: &result.Timeline{Marks: []result.Mark{
		{At: t.lost, Label: "zone " + home + " vanishes"}, {At: t.back, Label: "zone " + home + " returns"},
	}}}
	var failed, delayed, before, crossed float64
	var all, settled, returns []time.Duration
	for _, r := range t.requests {
		o.Timeline.Requests = append(o.Timeline.Requests, result.Request{Sent: r.Sent, Latency: r.Latency, Zone: r.Zone, Failed: r.Err != nil})
		all = append(all, r.Latency)
		if r.Err != nil {
			failed++
		}
		if r.Latency > 100*time.Millisecond {
			delayed++
		}
		switch {
		case r.Sent < t.lost && r.Sent+r.Latency < t.lost && r.Err == nil:
			if before++; r.Zone != home {
				crossed++
			}
		case r.Sent >= t.back && r.Zone == home:
			returns = append(returns, r.Sent-t.back)
		}
		if r.Sent > t.lost+settling {
			settled = append(settled, r.Latency)
		}
	}

	o.Add("", "failed GETs", "requests", failed).Target = result.AtMost(0)
	o.Add("", "GETs over 100 ms", "requests", delayed)
	if len(all) > 0 {
		o.Add("", "slowest GET", "ms", 1000*slices.Max(all).Seconds()).Target = result.AtMost(1000)
	}
	if len(settled) > 0 {
		o.Add("", "slowest GET sent 2 s or more after the loss", "ms", 1000*slices.Max(settled).Seconds()).Target = result.AtMost(100)
	}
	if before > 0 {
		o.Add("", "crossing a zone before the loss", "%", 100*crossed/before).Target = result.AtMost(2)
	}
	// A figure without a value misses its target.
	comeback := o.Add("", "own zone used again after", "s")
	comeback.Target = result.AtMost(5)
	if len(returns) > 0 {
		comeback.Values = []float64{slices.Min(returns).Seconds()}
	} else {
		o.Notes = append(o.Notes, fmt.Sprintf("The zone was not used again in the %.1f s that the run lasted after its return.", (t.end-t.back).Seconds()))
	}
	return o
}
