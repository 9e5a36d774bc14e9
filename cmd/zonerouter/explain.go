package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/zonerouter/zonerouter/internal/app"
	"github.com/zonerouter/zonerouter/internal/observe/explain"
)

// sourceFlags say where routes come from. With one, no running router is asked.
var sourceFlags = []string{"manifests", "route", "tcp", "config", "kubeconfig", "context", "server", "offline"}

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain URL",
		Short: "Say what would happen to a request, and why",
		Long: `explain traces a request through the router's own code, and sends nothing to any pod.

It asks the router that runs on this host, which also knows its pods' health and its recent
failures. If none does, or a flag names a source of routes, it reads what a router would read.
It exits 1 if the request would fail.`,
		Example: `  # In the router's pod, or beside it
  zonerouter explain https://shop.example.com/cart

  # From files, for a certain client
  zonerouter explain --manifests routes/ --client 10.1.2.3 -H 'Cookie: a=b' http://shop.test/

  # From a router elsewhere
  zonerouter explain --router 127.0.0.1:11936 https://shop.example.com/`,
	}
	given, output := addSettings(cmd), withOutput(cmd)
	var request explain.Query
	flags := cmd.Flags()
	flags.StringVarP(&request.Method, "method", "X", "GET", "The request's `METHOD`.")
	flags.StringArrayVarP(&request.Headers, "header", "H", nil, "A `HEADER` of the request, as 'Name: value'. Repeatable.")
	flags.StringVar(&request.Client, "client", "192.0.2.1", "The client's `IP` address.")
	flags.BoolVar(&request.HTTP2, "http2", false, "The request comes over HTTP/2.")
	flags.StringVar(&request.Gateway, "gateway", "", "The request comes to the Gateway with this `NAMESPACE/NAME`.")
	address := flags.String("router", "", "Ask the router whose stats port is at this `ADDRESS`.")
	flags.Bool("offline", false, "Read the routes even if a router runs on this host.")

	cmd.Args = orSay(cobra.ExactArgs(1), "explain takes one URL, such as https://shop.example.com/cart")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.URL = args[0]
		config, err := configure(given)
		if err != nil {
			return err
		}
		var report *explain.Report
		if *address == "" && slices.ContainsFunc(sourceFlags, flags.Changed) {
			report, err = app.Explain(cmd.Context(), config, request)
		} else if report, err = app.Ask(cmd.Context(), config, *address, request); errors.Is(err, app.ErrNotRunning) {
			unanswered := err
			if report, err = app.Explain(cmd.Context(), config, request); err != nil {
				err = fmt.Errorf("%w; give --router to ask one elsewhere. Reading the routes instead: %w", unanswered, err)
			}
		}
		if err != nil {
			return err
		}
		return printOutput(output, report, report.Fails, func(t terminal) { explanationPrinter{t}.print(report) })
	}
	return cmd
}

type explanationPrinter struct{ terminal }

func (p explanationPrinter) print(r *explain.Report) {
	colour := "1;32"
	if r.Fails {
		colour = "1;31"
	} else if r.Uncertain {
		colour = "1;33"
	}
	fmt.Fprintf(p.out, "%s\n%s\n\n%s\n", p.paint("1", inert(r.Request)),
		p.paint("2", inert("from "+r.Client+", according to "+r.Source)), p.paint(colour, inert(r.Summary)))
	p.remark("Through:", r.Listener)
	p.remark("Location:", r.Location)
	p.remark("Cause:", r.Cause)
	p.remark("Fix:", r.Fix)
	for _, note := range r.Notes {
		p.remark("Note:", note)
	}
	for _, f := range r.Findings {
		p.remark("Input:", f.String())
	}

	if r.Route != nil {
		p.printRoute(r.Route)
	}
	var rows [][]string
	for _, o := range r.Others {
		rows = append(rows, []string{o.Title(), o.Host + o.Path, o.Why})
	}
	p.section("Routes that do not get it", rows)
	if c := r.Certificate; c != nil {
		owner := "the host's own"
		if c.Default {
			owner = "the default one"
		}
		p.section("Certificate: "+owner, [][]string{
			{"names", strings.Join(c.Names, ", ")},
			{"issuer", c.Issuer},
			{"expires", c.NotAfter.Format(time.DateOnly)},
			{"ALPN", cmp.Or(strings.Join(c.ALPN, ", "), "none, so HTTP/1.1")},
		})
	}
	p.section("The pod receives", slices.Collect(slices.Chunk(r.Head, 1)))
	if r.Route != nil {
		p.printPods(r.Route)
		p.printFailures(r.Route.Failures)
	}
}

func (p explanationPrinter) remark(label, text string) {
	if text != "" {
		fmt.Fprintln(p.out, p.paint("1", label), inert(text))
	}
}

// section prints a table under a title, unless it has no row.
func (p explanationPrinter) section(title string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(p.out, "\n%s\n", p.paint("1", inert(title)))
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = io.WriteString(table, "\t"+inert(cell)) // A Builder cannot fail.
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // As above.
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(p.out, strings.TrimRight(line, " \n"))
	}
}

func (p explanationPrinter) printRoute(r *explain.Route) {
	rows := [][]string{{"serves", strings.Join(append([]string{r.Host + r.Path}, r.MoreHosts...), ", ") + " (" + r.Termination + ")"}}
	if r.Origin != "" {
		rows = append(rows, []string{"written in", r.Origin})
	}
	for _, policy := range r.Policies {
		rows = append(rows, []string{policy.Name, policy.Text})
	}
	for _, f := range r.Findings {
		rows = append(rows, []string{f.Severity, f.String() + " [" + f.Code + "]"})
	}
	p.section(cmp.Or(r.Kind, "Route")+" "+r.Namespace+"/"+r.Name.Name, rows)
}

func percent(share float64) string { return fmt.Sprintf("%3.0f%%", 100*share) }

func (p explanationPrinter) printPods(r *explain.Route) {
	var rows [][]string
	for _, z := range r.Zones {
		if z.Name != "" || len(r.Zones) > 1 {
			rows = append(rows, []string{percent(z.Share), cmp.Or(z.Name, "no zone"), counted(z.Pods, "pod")})
		}
	}
	p.section("Where new clients go (the router's zone is "+cmp.Or(r.RouterZone, "unknown")+")", rows)

	rows = nil
	for _, pod := range r.Pods {
		rows = append(rows, []string{percent(pod.Share), cmp.Or(pod.Name, pod.Service), pod.Address, pod.Zone, strings.TrimSpace(pod.Health + "  " + pod.Note)})
	}
	if r.MorePods > 0 {
		rows = append(rows, []string{"", fmt.Sprintf("and %d more", r.MorePods)})
	}
	p.section("Pods", rows)
}

func (p explanationPrinter) printFailures(failures []explain.Failure) {
	var rows [][]string
	for _, f := range failures {
		status := "closed"
		if f.Status != 0 {
			status = fmt.Sprint(f.Status)
		}
		rows = append(rows, []string{
			time.Since(f.Time).Round(time.Second).String() + " ago", fmt.Sprintf("%d × %s", f.Count, f.Cause),
			status, f.Request, "from " + f.Client, f.Pod, f.Detail,
		})
	}
	p.section("Recent failures", rows)
	if len(failures) > 0 {
		p.remark("  Latest:", failures[0].Meaning+" "+failures[0].Fix)
	}
}
