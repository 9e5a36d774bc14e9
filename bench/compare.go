package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zonerouter/zonerouter/bench/internal/child"
	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/proxies"
	"github.com/zonerouter/zonerouter/bench/internal/report"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/bench/internal/scenario"
)

type comparison struct {
	scenario.Config
	routers, haproxies, peers []string
	generator                 string
	output                    output
}

func compareCommand() *cobra.Command {
	var c comparison
	cmd := &cobra.Command{
		Use:   "compare [SCENARIO...]",
		Short: "Measure zonerouter and its peers doing the same work",
		Long: `Starts pods, zonerouter and its peers in a network namespace, and loads each in turn.

Without a scenario it runs those called headline. "published" runs all that the
manual shows, with Traefik and Caddy on four rows, and "all" runs every one.

It goes on after a scenario that fails, and then exits with 1. A missed target is reported, and is not a failure.`,
		Example: `  zonebench compare
  zonebench compare published --rounds 11 --markdown figures.md
  zonebench compare all --peers all --html report.html
  zonebench compare plain edge --generator wrk --profile profiles
  zonebench compare plain --router ./before --router ./after --peers none`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(names) == 0 {
				names = []string{scenario.Headline}
			}
			scenarios, err := scenario.Select(names)
			if err != nil {
				return err
			}
			if slices.Contains(names, scenario.Published) && !cmd.Flags().Changed("peers") {
				c.peers, c.FewRivals = []string{proxies.HAProxy, proxies.Traefik, proxies.Caddy}, true
			}
			if c.Brief {
				for flag, value := range map[string]string{"rounds": "1", "duration": "50ms", "warmup": "20ms"} {
					if !cmd.Flags().Changed(flag) {
						err = errors.Join(err, cmd.Flags().Set(flag, value))
					}
				}
			}
			if err := errors.Join(err, c.validate()); err != nil {
				return err
			}
			return child.Isolate(cmd.Context(), func() error { return c.run(cmd.Context(), scenarios) })
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringArrayVar(&c.routers, "router", nil, "zonerouter's `path`; repeat it to compare builds (default: beside zonebench, or on the PATH)")
	f.StringSliceVar(&c.peers, "peers", []string{proxies.HAProxy}, "all, none, or some of "+strings.Join(proxies.Peers, ","))
	f.StringArrayVar(&c.haproxies, "haproxy", nil, "HAProxy's `path`; if repeated, ratios are to the best")
	f.IntVar(&c.Rounds, "rounds", 15, "turns that each proxy gets")
	f.DurationVar(&c.Duration, "duration", 600*time.Millisecond, "measured length of a turn")
	f.DurationVar(&c.Warmup, "warmup", 200*time.Millisecond, "unmeasured load before each turn")
	f.IntVar(&c.Threads, "threads", 1, "cores for the proxy; the load gets the others, or shares if there are none")
	f.StringVar(&c.generator, "generator", "builtin", "builtin; or wrk (also h2load), for wrk on HTTP/1.1 and h2load on HTTP/2")
	f.StringVar(&c.Profiles, "profile", "", "save zonerouter's CPU profile of each scenario in this `folder`, from an extra turn")
	f.BoolVar(&c.Brief, "brief", false, "only check that the scenarios work; the figures mean nothing")
	c.output.addFlags(cmd, jsonFile, htmlFile, svgFile, markdownFile)
	return cmd
}

func (c *comparison) validate() error {
	c.Outside = c.generator == load.Wrk.Name || c.generator == load.H2load.Name
	switch {
	case c.Rounds < 1 || c.Threads < 1:
		return errors.New("--rounds and --threads must be at least 1")
	case c.Duration <= 0 || c.Warmup < 0:
		return errors.New("--duration must be positive, and --warmup not negative")
	case !c.Outside && c.generator != "builtin":
		return fmt.Errorf("there is no generator %q; choose from builtin, wrk, h2load", c.generator)
	}
	switch strings.Join(c.peers, ",") {
	case "all":
		c.peers = proxies.Peers
	case "none":
		c.peers = nil
	}
	for _, peer := range c.peers {
		if !slices.Contains(proxies.Peers, peer) {
			return fmt.Errorf("there is no peer %q; choose all, none, or some of %s", peer, strings.Join(proxies.Peers, ","))
		}
	}
	return c.output.check()
}

// find locates the proxies. A peer that is not installed is noted and left out,
// unless the user gave its path.
func (c *comparison) find(ctx context.Context, r *result.Report) error {
	for _, kind := range append([]string{proxies.Zonerouter}, proxies.Peers...) {
		paths := map[string][]string{proxies.Zonerouter: c.routers, proxies.HAProxy: c.haproxies}[kind]
		if len(paths) == 0 && (kind == proxies.Zonerouter || slices.Contains(c.peers, kind)) {
			paths = []string{""}
		}
		for i, path := range paths {
			p, err := proxies.Find(ctx, kind, path)
			if err != nil && (path != "" || kind == proxies.Zonerouter) {
				return err
			} else if err != nil {
				r.Notes = append(r.Notes, "Left out: "+err.Error()+".")
				continue
			}
			if len(paths) > 1 {
				p.Name, p.Version = fmt.Sprintf("%s-%d", kind, i+1), path+", "+p.Version
			}
			c.Proxies = append(c.Proxies, p)
			r.Programs = append(r.Programs, result.Program{Name: p.Name, Version: p.Version})
		}
	}
	return nil
}

func (c *comparison) run(ctx context.Context, scenarios []scenario.Scenario) error {
	r := newReport()
	var err error
	if r.Method, err = c.Method(); err != nil {
		return err
	}
	if err := c.find(ctx, r); err != nil {
		return err
	}
	if c.Profiles != "" {
		if err := os.MkdirAll(c.Profiles, 0o755); err != nil {
			return err
		}
	}
	if c.Brief {
		r.Notes = append(r.Notes, "This is a brief run on a few routes. Its figures mean nothing.")
	}
	report.Preamble(os.Stdout, r)
	progress := newProgress()
	failed := 0
	for i, s := range scenarios {
		c.Progress = func(line string) { progress.show(fmt.Sprintf("[%d/%d] %s", i+1, len(scenarios), line)) }
		c.Progress(s.Name + ": starting")
		outcome := s.Run(ctx, c.Config)
		progress.clear()
		if ctx.Err() != nil {
			r.Notes = append(r.Notes, "The run was interrupted during "+s.Name+".")
			break
		}
		report.Scenario(os.Stdout, outcome)
		r.Scenarios = append(r.Scenarios, outcome)
		if outcome.Void() {
			failed++
		}
		_ = c.output.save(r) // In case the run is killed. The last save reports a failure.
	}
	report.Summary(os.Stdout, r)
	if err := c.output.save(r); err != nil {
		return err
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d scenarios failed", failed, len(scenarios))
	}
	return nil
}
