package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/bench/internal/result"
)

// Markdown writes a run as the tables of the manual: the rows against HAProxy,
// those against other peers, and every other measure.
func Markdown(w io.Writer, r *result.Report) error {
	var b strings.Builder
	var took time.Duration
	for _, s := range r.Scenarios {
		took += s.Took
	}
	fmt.Fprintf(&b, "- Command: `%s`, which took %.0f min\n- Machine: %s\n- Turns: %s\n", r.Command, took.Minutes(), r.Machine, r.Method)
	for _, p := range r.Programs {
		fmt.Fprintf(&b, "- %s: %s\n", properName(p.Name), p.Version)
	}
	for _, note := range r.Notes {
		fmt.Fprintf(&b, "- %s\n", note)
	}

	headline := table{Header: []string{"Scenario", "Work", "zonerouter, µs a request", "HAProxy, µs a request", "Requests per CPU-second", "Target"}}
	rivals := table{Header: []string{"Scenario", "Peer", "Its µs a request", "zonerouter's requests per CPU-second, against it"}}
	others := table{Header: []string{"Scenario", "Measure", "Result", "Target"}}
	for _, s := range r.Scenarios {
		name := "`" + s.Name + "`"
		ratio := slices.IndexFunc(s.Figures, func(f result.Figure) bool {
			return f.Name == result.Efficiency && f.Proxy == "zonerouter" && strings.HasPrefix(f.Against, "haproxy")
		})
		switch {
		case s.Void():
			cause, _, _ := strings.Cut(cmp.Or(s.Error, strings.Join(s.Failures, "; ")), "\n")
			others.add(name, s.About, "Failed: "+cause, "void")
		case ratio >= 0:
			f := s.Figures[ratio]
			ours := s.Figure(f.Proxy, result.Cost)
			headline.add(name, s.About, number(ours.Median()), number(s.Figure(f.Against, result.Cost).Median()), withSpread(f), outcome(s, f))
			for _, theirs := range s.Figures {
				if theirs.Name == result.Cost && theirs.Proxy != f.Proxy && theirs.Proxy != f.Against {
					against := result.Figure{Unit: "×", Values: result.Ratios(theirs.Values, ours.Values)}
					rivals.add(name, properName(theirs.Proxy), number(theirs.Median()), withSpread(against))
				}
			}
		default:
			others.addMeasures(name, s)
		}
	}
	for _, t := range []table{headline, rivals, others} {
		t.markdown(&b)
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func (t *table) add(cells ...string) { t.Rows = append(t.Rows, row{Cells: cells}) }

// addMeasures adds the figures that are judged or key, or else says that there are none.
func (t *table) addMeasures(name string, s result.Scenario) {
	before := len(t.Rows)
	for _, f := range s.Figures {
		if judged(f) || f.Key {
			t.add(name, phrase(f), withSpread(f), outcome(s, f))
			name = ""
		}
	}
	if len(t.Rows) == before {
		t.add(name, s.About, strings.TrimSpace("Not compared. "+strings.Join(s.Notes, " ")), "")
	}
}

func (t table) markdown(b *strings.Builder) {
	if len(t.Rows) == 0 {
		return
	}
	fmt.Fprintf(b, "\n| %s |\n|%s\n", strings.Join(t.Header, " | "), strings.Repeat("---|", len(t.Header)))
	for _, r := range t.Rows {
		for _, cell := range r.Cells {
			fmt.Fprintf(b, "| %s ", cellEscapes.Replace(cell))
		}
		b.WriteString("|\n")
	}
}

var (
	cellEscapes = strings.NewReplacer("|", `\|`, "<", "&lt;", "\n", " ")
	properName  = strings.NewReplacer("haproxy", "HAProxy", "traefik", "Traefik", "caddy", "Caddy").Replace
)

func withSpread(f result.Figure) string {
	if spread := spread(f); spread != "" {
		return median(f) + " (" + spread + ")"
	}
	return median(f)
}

func outcome(s result.Scenario, f result.Figure) string {
	return strings.Trim(goal(f)+", "+verdict(s, f), ", ")
}

// phrase is [subject] in words, without the repeated name of a proxy that is compared with itself.
func phrase(f result.Figure) string {
	text := f.Name
	if !strings.HasPrefix(text, "p9") {
		text = strings.ToUpper(text[:min(1, len(text))]) + text[min(1, len(text)):]
	}
	proxy, variant, _ := strings.Cut(f.Proxy, ", ")
	other, otherVariant, _ := strings.Cut(f.Against, ", ")
	switch {
	case f.Proxy == "":
		return text
	case f.Against == "":
		return text + ": " + properName(f.Proxy)
	case proxy == other && otherVariant != "":
		return text + ": " + properName(f.Proxy) + " against " + otherVariant
	case variant != "" && variant == otherVariant:
		return text + ", " + variant + ": " + properName(proxy+" against "+other)
	}
	return text + ": " + properName(f.Proxy+" against "+f.Against)
}
