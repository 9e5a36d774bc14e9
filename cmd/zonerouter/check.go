package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/zonerouter/zonerouter/internal/api/route/audit"
	"github.com/zonerouter/zonerouter/internal/app"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Report each route's verdict, and what needs attention",
		Long: `check reads what the router would read, with the same flags, variables and config file, and
reports on it. It serves nothing and writes nothing. It exits 1 if there is an error.

On OpenShift it audits each IngressController by its own settings, unless the flags describe
another router. --name or --router-domain chooses one.`,
		Example: `  # Audit a cluster before switching to zonerouter
  zonerouter check

  # Audit its Ingresses before leaving ingress-nginx
  zonerouter check --ingress-class nginx

  # Check files in CI
  zonerouter check --manifests routes/ --strict`,
	}
	given := addSettings(cmd)
	var options app.CheckOptions
	output := withOutput(cmd)
	flags := cmd.Flags()
	source := flags.String("from-ingresscontroller", "", "Take the settings of the IngressController in this `FILE`; - is standard input. Other flags beat it.")
	strict := flags.Bool("strict", false, "Exit 1 on warnings too.")
	all := flags.Bool("all", false, "List every route, and every route of a repeated finding.")
	flags.StringVar(&options.ServiceAccount, "service-account", "router", "The `NAME` of the router's account, in --service-namespace or openshift-ingress.")
	flags.StringToStringVar(&options.PodLabels, "pod-labels", nil, "The router's pod labels, for NetworkPolicies, as `KEY=VALUE,...`.")
	flags.BoolVar(&options.HostNetwork, "host-network", false, "The router runs on the host network, for NetworkPolicies.")

	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("check takes no arguments; for files, give --manifests %s", args[0])
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var report *audit.Report
		if flags.Changed("from-ingresscontroller") {
			report, err = checkFile(cmd.Context(), *source, cmd.InOrStdin(), given.Args(), options)
		} else {
			report, err = check(cmd.Context(), given.Args(), options)
		}
		if err != nil {
			return err
		}
		fails := report.Summary.Errors > 0 || *strict && report.Summary.Warnings > 0
		return printOutput(output, report, fails, func(t terminal) { reportPrinter{t, *all}.print(report) })
	}
	return cmd
}

// What the text shows without --all.
const (
	shownRoutes  = 50
	shownRepeats = 3
)

type reportPrinter struct {
	terminal
	all bool
}

var severityColours = map[string]string{audit.Error: "1;31", audit.Warning: "1;33", audit.Difference: "36", audit.Note: "2"}

func (p reportPrinter) print(r *audit.Report) {
	for i, shard := range r.Shards {
		if i > 0 {
			fmt.Fprintln(p.out)
		}
		fmt.Fprintln(p.out, p.paint("1;4", "IngressController "+inert(shard.Name)))
		p.print(r.OfShard(shard))
	}
	if len(r.Shards) > 0 {
		return
	}
	s := r.Summary
	fmt.Fprintf(p.out, "%s: %d admitted, %d not admitted", p.paint("1", counted(s.Routes, "route")), s.Admitted, s.Routes-s.Admitted)
	if s.OutsideShard > 0 {
		fmt.Fprintf(p.out, "; %d more outside the shard", s.OutsideShard)
	}
	count := func(n int, severity string) string {
		if n == 0 {
			return counted(n, severity)
		}
		return p.paint(severityColours[severity], counted(n, severity))
	}
	former := "the stock router"
	if moves := s.Ingresses; moves != (audit.Moves{}) {
		fmt.Fprintf(p.out, "\nIngresses: %d served alike, %d served with differences, %d refused", moves.Alike, moves.Differs, moves.Refused)
		if former += " or ingress-nginx"; moves.Alike+moves.Differs+moves.Refused == s.Routes {
			former = "ingress-nginx"
		}
	}
	fmt.Fprintf(p.out, "\n%s, %s, %s from %s\n", count(s.Errors, audit.Error), count(s.Warnings, audit.Warning), count(s.Differences, audit.Difference), former)
	p.printFindings(r.Findings)
	p.printRoutes(r.Routes)
}

func (p reportPrinter) printFindings(findings []audit.Finding) {
	type kind struct{ severity, code, message string }
	var order []kind
	places := map[kind][]string{}
	for _, f := range findings {
		k := kind{f.Severity, f.Code, f.Message}
		if places[k] == nil {
			order = append(order, k)
		}
		places[k] = append(places[k], strings.TrimSpace(object.Origin(f.Place).String()+"  "+f.Route))
	}
	for _, k := range order {
		fmt.Fprintf(p.out, "\n%s %s %s\n", p.paint(severityColours[k.severity], k.severity+":"), inert(k.message), p.paint("2", "["+k.code+"]"))
		for i, place := range places[k] {
			if more := len(places[k]) - i; i == shownRepeats && more > 1 && !p.all {
				fmt.Fprintf(p.out, "  and %d more; --all lists them\n", more)
				break
			}
			if place != "" {
				fmt.Fprintf(p.out, "  %s\n", inert(place))
			}
		}
	}
}

var moveWords = map[string]string{audit.Alike: "served alike", audit.Differs: "served with differences"}

func (p reportPrinter) printRoutes(routes []audit.Route) {
	total := len(routes)
	if total > shownRoutes && !p.all {
		routes = slices.DeleteFunc(slices.Clone(routes), func(r audit.Route) bool { return r.Admitted && r.Move != audit.Differs })
	}
	if len(routes) > 0 {
		rows := tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(rows, "\nROUTE\tHOST\tTERMINATION\tVERDICT")
		for _, r := range routes {
			host, verdict := cmp.Or(r.Listen, r.Host, "-"), p.paint(severityColours[audit.Error], r.Reason)
			if len(r.Hosts) > 0 {
				host = r.Hosts[0]
			} else if r.Wildcard && r.Admitted {
				host = table.WildcardOver(host)
			}
			if word := cmp.Or(moveWords[r.Move], "admitted"); r.Fails != "" {
				verdict = p.paint(severityColours[audit.Warning], word+", but "+r.Fails)
			} else if r.Admitted {
				verdict = p.paint("32", word)
			}
			if host += r.Path; len(r.Hosts) > 1 {
				host += fmt.Sprintf(" and %d more", len(r.Hosts)-1)
			}
			if terms := strings.Trim(r.Match+"; "+r.Clients, "; "); terms != "" {
				host += " (" + terms + ")"
			}
			fmt.Fprintf(rows, "%s\t%s\t%s\t%s\n", inert(audit.Title(table.ID{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name})), inert(host), r.Termination, verdict)
		}
		_ = rows.Flush() // The buffer beneath keeps the error.
	}
	if len(routes) < total {
		fmt.Fprintf(p.out, "\n--all also lists the %s.\n", counted(total-len(routes), "admitted route"))
	}
}
