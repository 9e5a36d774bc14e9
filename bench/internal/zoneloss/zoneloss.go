// Package zoneloss measures what clients see when the router's own zone vanishes
// without a word, and comes back. Six pods stand in three zones, nftables drops
// one zone's packets, and the router's configuration is left as it is.
//
// It must run as root of a network namespace of its own.
package zoneloss

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

// Config describes a run.
type Config struct {
	// Router is the path of the binary, and Dir a folder for its log.
	Router, Dir string
	// Rate is the number of GETs a second.
	Rate int
	// These are the lengths of the three phases.
	Before, Fault, After time.Duration
}

const (
	home = "a"
	// settling is how long after the loss requests may still be slow.
	settling = 2 * time.Second
	// The namespace is the benchmark's own, so these ports are free.
	httpPort, httpsPort, statsPort = "19080", "19443", "19936"
)

// Run loses the zone once. A missed target is a figure, and not an error.
func Run(ctx context.Context, c Config) (outcome result.Outcome, err error) {
	if c.Rate <= 0 {
		return outcome, fmt.Errorf("the rate must be positive, not %d", c.Rate)
	}
	lab, err := zonelab.Start(2, 2, 2)
	if err != nil {
		return outcome, err
	}
	defer func() { err = errors.Join(err, lab.Close()) }()
	router, err := child.Start(child.Spec{
		Path: c.Router, Log: filepath.Join(c.Dir, "zone-loss.log"), Env: []string{"STATS_PORT=" + statsPort},
		Args: []string{
			"--bind-address", "127.0.0.1", "--http-port", httpPort, "--https-port", httpsPort,
			"--zone", home, "--router-zones", "a,b,c", "--route", zonelab.Host + "=" + lab.Endpoints(),
		},
	})
	if err != nil {
		return outcome, err
	}
	defer router.Stop()
	addr := net.JoinHostPort("127.0.0.1", httpPort)
	client := zonelab.NewClient(addr)
	if err := router.Await(ctx, func() error { _, err := client.Do(""); return err }); err != nil {
		return outcome, err
	}

	traffic := zonelab.Send(addr, c.Rate, 0)
	var t timeline
	if t.lost, t.back, err = play(ctx, c, lab, traffic); err != nil {
		router.Stop() // which ends the requests that wait
		traffic.Stop()
		return outcome, err
	}
	t.end = traffic.Elapsed()
	t.requests = traffic.Stop()
	return t.outcome(), nil
}

// play goes through the phases, and returns when the second and third began.
func play(ctx context.Context, c Config, lab *zonelab.Lab, traffic *zonelab.Traffic) (lost, back time.Duration, err error) {
	// The time is read before each change, which errs against the router.
	after := func(pause time.Duration, change func() error) (time.Duration, error) {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(pause):
			at := traffic.Elapsed()
			return at, change()
		}
	}
	if lost, err = after(c.Before, func() error { return lab.Break(home, zonelab.Silent) }); err != nil {
		return 0, 0, err
	}
	if back, err = after(c.Fault, lab.Mend); err != nil {
		return 0, 0, err
	}
	_, err = after(c.After, func() error { return nil })
	return lost, back, err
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

	add := func(name, unit string, value float64, target *result.Target) {
		o.Figures = append(o.Figures, result.Figure{Name: name, Unit: unit, Values: []float64{value}, Target: target})
	}
	add("failed GETs", "requests", failed, result.AtMost(0))
	add("GETs over 100 ms", "requests", delayed, nil)
	if len(all) > 0 {
		add("slowest GET", "ms", 1000*slices.Max(all).Seconds(), result.AtMost(1000))
	}
	if len(settled) > 0 {
		add("slowest GET sent 2 s or more after the loss", "ms", 1000*slices.Max(settled).Seconds(), result.AtMost(100))
	}
	if before > 0 {
		add("crossing a zone before the loss", "%", 100*crossed/before, result.AtMost(2))
	}
	// A figure without a value misses its target.
	comeback := result.Figure{Name: "own zone used again after", Unit: "s", Target: result.AtMost(5)}
	if len(returns) > 0 {
		comeback.Values = []float64{slices.Min(returns).Seconds()}
	} else {
		o.Notes = append(o.Notes, fmt.Sprintf("The zone was not used again in the %.1f s that the run lasted after its return.", (t.end-t.back).Seconds()))
	}
	o.Figures = append(o.Figures, comeback)
	return o
}
