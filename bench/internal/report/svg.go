package report

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/bench/internal/result"
)

const (
	plotWidth = 860
	ink       = "#1f2328"
	faint     = "#59636e"
	gridInk   = "#dde1e6"
	alarm     = "#cf222e"
)

// palette is Okabe and Ito's, which readers with colour blindness can tell apart.
var palette = []string{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#777777", "#000000"}

func colour(i int) string { return palette[i%len(palette)] }

// proxyColour is the same in every plot of a report.
func proxyColour(r *result.Report, proxy string) string {
	return colour(max(0, slices.IndexFunc(r.Programs, func(p result.Program) bool { return p.Name == proxy })))
}

// canvas is an SVG image in the making. It has a background of its own, so it
// reads the same on a dark page.
type canvas struct{ b strings.Builder }

func newCanvas(title string, height float64) *canvas {
	c := &canvas{}
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %.0f" width="%[1]d" height="%.0[2]f" role="img" font-family="system-ui, sans-serif" font-size="13">`, plotWidth, height)
	c.add(`<title>%s</title><rect width="100%%" height="100%%" fill="#fff"/>`, html.EscapeString(title))
	c.add(`<text x="12" y="22" font-size="15" font-weight="600" fill="%s">%s</text>`, ink, html.EscapeString(title))
	return c
}

func (c *canvas) add(format string, args ...any) { fmt.Fprintf(&c.b, format+"\n", args...) }

func (c *canvas) finish() string { return c.b.String() + "</svg>\n" }

func (c *canvas) text(x, y float64, anchor, fill, text string) {
	c.add(`<text x="%.1f" y="%.1f" dy=".35em" text-anchor="%s" fill="%s">%s</text>`, x, y, anchor, fill, html.EscapeString(text))
}

func (c *canvas) line(x1, y1, x2, y2 float64, stroke string, width float64) {
	c.add(`<path d="M%.1f %.1fL%.1f %.1f" stroke="%s" stroke-width="%g"/>`, x1, y1, x2, y2, stroke, width)
}

func (c *canvas) dot(x, y, radius float64, fill string) {
	c.add(`<circle cx="%.1f" cy="%.1f" r="%g" fill="%s" stroke="#fff"/>`, x, y, radius, fill)
}

// key draws one entry of a legend, and returns where the next goes.
func (c *canvas) key(x, y float64, fill, label string) float64 {
	c.dot(x+5, y, 5, fill)
	c.text(x+15, y, "start", ink, label)
	return x + 32 + 7.5*float64(len(label))
}

// axis maps values from low to high onto coordinates.
type axis struct {
	low, high, from, to float64
	log                 bool
}

func (a axis) at(v float64) float64 {
	v = min(max(v, a.low), a.high)
	share := (v - a.low) / (a.high - a.low)
	if a.log {
		share = math.Log(v/a.low) / math.Log(a.high/a.low)
	}
	return a.from + share*(a.to-a.from)
}

// step returns a round distance between ticks, that gives at most ten from zero to high.
func step(high float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(high/10)))
	for _, multiple := range []float64{1, 2.5, 5} {
		if high/(unit*multiple) <= 10 {
			return unit * multiple
		}
	}
	return 10 * unit
}

// The frame of a plot of latencies.
const (
	frameHeight = 380.0
	frameLeft   = 76.0
	frameRight  = plotWidth - 30.0
	frameTop    = 84.0
	frameBottom = frameHeight - 34
)

// latencyAxis draws a logarithmic axis of milliseconds that covers low to high.
func (c *canvas) latencyAxis(low, high float64) axis {
	first := math.Floor(math.Log10(max(low, 0.001)))
	last := max(first+1, math.Ceil(math.Log10(max(high, 0.001))))
	y := axis{math.Pow(10, first), math.Pow(10, last), frameBottom, frameTop, true}
	for power := first; power <= last; power++ {
		v := math.Pow(10, power)
		c.line(frameLeft, y.at(v), frameRight, y.at(v), gridInk, 1)
		c.text(frameLeft-8, y.at(v), "end", faint, fmt.Sprintf("%.6g ms", v))
	}
	return y
}
