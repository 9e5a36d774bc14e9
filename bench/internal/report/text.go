package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/zonerouter/zonerouter/bench/internal/result"
)

func (t table) print(w io.Writer) {
	if len(t.Rows) == 0 {
		return
	}
	var b strings.Builder
	tabs := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintf(tabs, "  %s\t\n", strings.Join(t.Header, "\t"))
	for _, r := range t.Rows {
		fmt.Fprintf(tabs, "  %s\t%s\n", strings.Join(r.Cells, "\t"), r.Verdict)
	}
	_ = tabs.Flush() // A builder takes everything.
	for line := range strings.Lines(b.String()) {
		fmt.Fprintln(w, strings.TrimRight(line, " \n"))
	}
}

// Preamble prints what is about to be compared, and how.
func Preamble(w io.Writer, r *result.Report) {
	fmt.Fprintf(w, "%s\n%s\n", r.Machine, r.Method)
	for _, p := range r.Programs {
		fmt.Fprintf(w, "%s: %s\n", p.Name, p.Version)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(w, note)
	}
}

// Scenario prints all that one scenario found.
func Scenario(w io.Writer, s result.Scenario) {
	fmt.Fprintf(w, "\n%s: %s\n", s.Name, s.About)
	figures(s).print(w)
	scenarioVerdicts(s).print(w)
	for _, note := range s.Notes {
		fmt.Fprintln(w, "  "+note)
	}
	for _, failure := range s.Failures {
		fmt.Fprintln(w, "  FAILED: "+failure)
	}
	if s.Error != "" {
		fmt.Fprintln(w, "  FAILED: "+s.Error)
	}
}

// Summary prints zonerouter's ratios, and every target with its verdict.
func Summary(w io.Writer, r *result.Report) {
	if t := verdicts(r.Scenarios, ours); len(t.Rows) > 0 && len(r.Scenarios) > 1 {
		fmt.Fprintln(w, "\nSummary")
		t.print(w)
	}
}
