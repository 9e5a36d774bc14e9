package metrics

import (
	"bufio"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/record"
)

// text streams Prometheus's text format. A client_golang collector would first
// build and sort every series, of which 10,000 routes have 200,000
// (BenchmarkScrape). An error sticks in the writer, for the caller to find.
type text struct {
	*bufio.Writer
	name string // of the current family
	// header is held back until the family has a sample.
	header string
}

func (t *text) family(name, kind, help string) {
	t.name, t.header = name, "# HELP "+name+" "+help+"\n# TYPE "+name+" "+kind+"\n"
}

func (t *text) sample(value float64, labels ...string) { t.suffixed("", value, labels...) }

// single writes a family that has one sample and no label.
func (t *text) single(name, kind, help string, value float64) {
	t.family(name, kind, help)
	t.sample(value)
}

// suffixed takes groups of labels as [labels] renders them. Some may be empty.
func (t *text) suffixed(suffix string, value float64, labels ...string) {
	line := append(append(append(t.AvailableBuffer(), t.header...), t.name...), suffix...)
	t.header = ""
	separator := byte('{')
	for _, group := range labels {
		if group != "" {
			line, separator = append(append(line, separator), group...), ','
		}
	}
	if separator == ',' {
		line = append(line, '}')
	}
	if line = append(line, ' '); value == float64(int64(value)) {
		line = strconv.AppendInt(line, int64(value), 10)
	} else {
		line = strconv.AppendFloat(line, value, 'g', -1, 64)
	}
	_, _ = t.Write(append(line, '\n'))
}

var boundLabels = func() (rendered [len(record.Bounds) + 1]string) {
	for i, bound := range record.Bounds {
		rendered[i] = labels("le", strconv.FormatFloat(bound.Seconds(), 'g', -1, 64))
	}
	rendered[len(record.Bounds)] = labels("le", "+Inf")
	return rendered
}()

func (t *text) histogram(d *record.Distribution, labels string) {
	var count uint64
	for i, n := range d.Buckets {
		count += n
		t.suffixed("_bucket", float64(count), labels, boundLabels[i])
	}
	t.suffixed("_sum", d.Seconds, labels)
	t.suffixed("_count", float64(count), labels)
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// labels renders pairs of names and values.
func labels(pairs ...string) string {
	var rendered strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		if i > 0 {
			rendered.WriteByte(',')
		}
		rendered.WriteString(pairs[i] + `="` + labelEscaper.Replace(strings.ToValidUTF8(pairs[i+1], "\uFFFD")) + `"`)
	}
	return rendered.String()
}

func bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
