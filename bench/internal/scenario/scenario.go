// Package scenario holds the workloads, and the rules that make their figures
// worth reading.
//
// A scenario builds a site, starts its pods and every proxy that can serve it,
// and checks that each really does the work. The proxies then take turns on the
// same cores, round after round, in an order that is reversed each time. A ratio
// is taken within each round, and the median of those ratios is the result.
package scenario

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/result"
)

// Config is what all scenarios of a run share.
type Config struct {
	// Proxies lists the builds of zonerouter, then the peers.
	Proxies []proxies.Proxy
	Rounds  int
	// Each turn is Warmup, which is not measured, and then Duration.
	Warmup, Duration time.Duration
	// Threads is how many cores a proxy gets.
	Threads int
	// Outside has wrk and h2load make the load wherever they can.
	Outside bool
	// Profiles is a folder for zonerouter's CPU profiles, or empty.
	Profiles string
	// FewRivals keeps all peers but HAProxy to the scenarios of [rivalRows].
	FewRivals bool
	// Brief shrinks every scenario until it only shows that it works.
	Brief bool
	// Progress takes a line whenever something has happened.
	Progress func(string)
}

// Scenario is a workload.
type Scenario struct {
	Name, About string
	// Group is the smallest that it belongs to, or empty.
	Group string
	run   runner
}

type runner func(context.Context, *env) error

// env is the surroundings of a running scenario, and what it has found.
type env struct {
	Config
	result.Outcome
	name string
	dir  string
	cores
	cleanups []func()
}

// cores says who runs where.
type cores struct{ all, proxy, load []int }

// divideCores gives the proxy the last of the harness's cores and the load the
// others. If there are no others, the load shares the proxy's.
func divideCores(threads int) (cores, error) {
	all, err := child.Cores()
	if err != nil {
		return cores{}, err
	}
	if threads > len(all) {
		return cores{}, fmt.Errorf("%d threads need as many cores, and there are %d", threads, len(all))
	}
	c := cores{all: all, proxy: all[len(all)-threads:], load: all[:len(all)-threads]}
	if len(c.load) == 0 {
		c.load = all
	}
	return c, nil
}

// Method describes how a run with this configuration measures.
func (c Config) Method() (string, error) {
	cores, err := divideCores(c.Threads)
	return fmt.Sprintf("%d × %v for each proxy, each after %v of warm-up; proxy on cores %v, load and pods on %v",
		c.Rounds, c.Duration, c.Warmup, cores.proxy, cores.load), err
}

// Run runs the scenario, and leaves no process or file behind. It must be
// called in a network namespace.
func (s Scenario) Run(ctx context.Context, config Config) result.Scenario {
	if config.FewRivals && !slices.Contains(rivalRows, s.Name) {
		config.Proxies = config.routersAndHAProxies()
	}
	began := time.Now()
	e := &env{Config: config, name: s.Name}
	err := e.measure(ctx, s.run)
	out := result.Scenario{Name: s.Name, About: s.About, Took: time.Since(began), Outcome: e.Outcome}
	if err != nil {
		out.Error = err.Error()
	}
	if config.Brief {
		for i, f := range out.Figures {
			out.Figures[i].Target, out.Figures[i].Key = nil, f.Key || f.Target != nil
		}
	}
	return out
}

func (e *env) measure(ctx context.Context, run runner) (err error) {
	if e.cores, err = divideCores(e.Threads); err != nil {
		return err
	}
	if e.dir, err = os.MkdirTemp("", "zonebench"); err != nil {
		return err
	}
	defer func() {
		for _, cleanup := range slices.Backward(e.cleanups) {
			cleanup()
		}
		err = errors.Join(err, os.RemoveAll(e.dir), child.Confine(e.all))
	}()
	return run(ctx, e)
}

func (e *env) say(format string, args ...any) {
	e.Progress(e.name + ": " + fmt.Sprintf(format, args...))
}

func (e *env) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// size picks a quantity for a real run or a brief one.
func size[T any](e *env, full, brief T) T {
	if e.Brief {
		return brief
	}
	return full
}

// only returns the proxies of these kinds.
func (c Config) only(kinds ...string) []proxies.Proxy {
	return slices.DeleteFunc(slices.Clone(c.Proxies), func(p proxies.Proxy) bool { return !slices.Contains(kinds, p.Kind) })
}

func (c Config) routers() []proxies.Proxy { return c.only(proxies.Zonerouter) }
func (c Config) routersAndHAProxies() []proxies.Proxy {
	return c.only(proxies.Zonerouter, proxies.HAProxy)
}
