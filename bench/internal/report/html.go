package report

import (
	_ "embed" // for the page
	"html/template"
	"io"

	"github.com/zonerouter/zonerouter/bench/internal/result"
)

//go:embed page.html
var pageText string

// The plots escape their own text.
var page = template.Must(template.New("").Funcs(template.FuncMap{
	"summary":  func(r *result.Report) table { return verdicts(r.Scenarios, ours) },
	"figures":  figures,
	"verdicts": scenarioVerdicts,
	"ratios":   func(r *result.Report) template.HTML { return template.HTML(ratioPlot(r)) },
	"latency":  func(r *result.Report, l []result.Latency) template.HTML { return template.HTML(latencyPlot(r, l)) },
	"timeline": func(t *result.Timeline) template.HTML { return template.HTML(timelinePlot(t)) },
}).Parse(pageText))

// HTML writes the whole report as one page, with no script and nothing to fetch.
func HTML(w io.Writer, r *result.Report) error { return page.Execute(w, r) }
