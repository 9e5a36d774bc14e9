package load

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/zonerouter/zonerouter/bench/internal/result"
)

const (
	// maxReasons bounds the kinds of failure that are told apart.
	maxReasons = 20
	maxLatency = time.Hour
)

// Tally is what came of a run.
type Tally struct {
	// Succeeded counts the good responses of Elapsed, which excludes the warm-up.
	Succeeded int64
	Elapsed   time.Duration
	// Unsent counts requests that were due but found no free worker before the end.
	Unsent int64

	mu        sync.Mutex
	failures  map[string]int64
	latencies *hdrhistogram.Histogram // in microseconds
}

// NewTally returns an empty tally, to which others can be added.
func NewTally() *Tally {
	return &Tally{failures: map[string]int64{}, latencies: hdrhistogram.New(1, maxLatency.Microseconds(), 3)}
}

func (t *Tally) succeed(latency time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Succeeded++
	_ = t.latencies.RecordValue(min(latency, maxLatency).Microseconds()) // It is in range.
}

func (t *Tally) fail(reason string, n int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failures[reason] == 0 && len(t.failures) >= maxReasons {
		reason = "other causes"
	}
	if n > 0 {
		t.failures[reason] += n
	}
}

// Add takes in a finished run.
func (t *Tally) Add(other *Tally) {
	t.Succeeded += other.Succeeded
	t.Elapsed += other.Elapsed
	t.Unsent += other.Unsent
	t.latencies.Merge(other.latencies)
	for reason, n := range other.failures {
		t.fail(reason, n)
	}
}

// Failed returns how many requests failed.
func (t *Tally) Failed() (n int64) {
	for _, count := range t.failures {
		n += count
	}
	return n
}

// Failures returns a line for each cause, the commonest first.
func (t *Tally) Failures() []string {
	reasons := slices.SortedFunc(maps.Keys(t.failures), func(a, b string) int {
		return cmp.Or(cmp.Compare(t.failures[b], t.failures[a]), cmp.Compare(a, b))
	})
	for i, reason := range reasons {
		reasons[i] = fmt.Sprintf("%d × %s", t.failures[reason], reason)
	}
	return reasons
}

// Latency returns the time within which percent of the good responses came.
func (t *Tally) Latency(percent float64) time.Duration {
	return time.Duration(t.latencies.ValueAtPercentile(percent)) * time.Microsecond
}

// Millis returns the latency of each good response, in ms and in ascending order.
func (t *Tally) Millis() []float64 {
	all := make([]float64, 0, t.latencies.TotalCount())
	for _, bar := range t.latencies.Distribution() {
		for range bar.Count {
			all = append(all, float64(bar.To)/1000)
		}
	}
	return all
}

// Percentiles returns the distribution of latencies, as far as there are enough of them.
func (t *Tally) Percentiles() []result.Percentile {
	var out []result.Percentile
	for _, percent := range []float64{50, 75, 90, 95, 98, 99, 99.5, 99.8, 99.9, 99.95, 99.99} {
		if float64(t.latencies.TotalCount())*(100-percent) >= 100 {
			out = append(out, result.Percentile{Percent: percent, Latency: t.Latency(percent)})
		}
	}
	return out
}

// reason leaves out the addresses, which would make each failure a kind of its own.
func reason(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op + ": " + op.Err.Error()
	}
	return err.Error()
}

var errWrongBody = errors.New("wrong body")

func (p *Plan) check(status int, body []byte) error {
	if p.Status == 0 && status >= 400 || p.Status != 0 && status != p.Status {
		return fmt.Errorf("status %d", status)
	}
	if p.Body != nil && !bytes.Equal(body, p.Body) {
		return errWrongBody
	}
	return nil
}
