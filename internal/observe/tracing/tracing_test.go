package tracing

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

const id, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"

var wellFormed = regexp.MustCompile(`(?s)^(00-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$|(0[1-9a-f]|[1-9a-e][0-9a-f]|f[0-9a-e])-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}($|-))`)

func FuzzTraceparent(f *testing.F) {
	good := "00-" + id + "-" + parent + "-01"
	for _, seed := range []string{
		good, good + "-x", good[:54], strings.ToUpper(good), "ff" + good[2:], "01" + good[2:] + "-later", "01" + good[2:] + "x", good[:53] + "ff",
		strings.Replace(good, id, strings.Repeat("0", 32), 1), strings.Replace(good, parent, strings.Repeat("0", 16), 1), "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		request := &message.Request{Head: message.Head{Fields: message.Fields{{Name: parentHeader, Value: text}, {Name: stateHeader, Value: "a=1"}}}}
		var trace record.Trace
		new(Tracer).Begin(request, &trace)
		sent, _ := request.Fields.Last(parentHeader)
		if !wellFormed.MatchString(sent) || trace.Sampled() {
			t.Fatalf("%q became %q", text, sent)
		}
		valid := wellFormed.MatchString(text) && strings.Trim(text[3:35], "0") != "" && strings.Trim(text[36:52], "0") != ""
		if continued := trace.Parent != (record.SpanID{}); continued != valid || request.Fields.Has(stateHeader) != valid || valid && sent[3:35] != text[3:35] {
			t.Fatalf("%q, valid: %v, became %v", text, valid, request.Fields)
		}
	})
}

func TestTwoTraceparentsBeginANewTrace(t *testing.T) {
	line := message.Field{Name: parentHeader, Value: "00-" + id + "-" + parent + "-01"}
	request := &message.Request{Head: message.Head{Fields: message.Fields{line, line}}}
	var trace record.Trace
	if new(Tracer).Begin(request, &trace); trace.Text() == id || len(request.Fields) != 1 {
		t.Errorf("the pod gets %v", request.Fields)
	}
}

func TestParentsHaveAnAllowance(t *testing.T) {
	tracer, now := &Tracer{config: Config{Sampler: Sampler{ParentRate: 10}}}, netio.Now()
	for _, c := range []struct {
		pause time.Duration
		want  int
	}{{0, 10}, {0, 0}, {300 * time.Millisecond, 3}, {time.Hour, 10}} {
		now = now.Add(c.pause)
		allowed := 0
		for range 1000 {
			if tracer.allowsParent(now) {
				allowed++
			}
		}
		if allowed != c.want {
			t.Errorf("after %v, %d were allowed, want %d", c.pause, allowed, c.want)
		}
	}
}

func TestTheRatioHolds(t *testing.T) {
	tracer, taken := &Tracer{config: Config{Sampler: Sampler{Ratio: 0.01, FollowsParent: true}}}, 0
	for range 1_000_000 {
		if tracer.samples(true, true) {
			taken++
		}
	}
	if taken < 9000 || taken > 11000 { // ten standard deviations
		t.Errorf("%d of a million were taken at 1%%", taken)
	}
}

func TestAllocationsOfARequestThatIsNotSampled(t *testing.T) {
	tracer, request, trace := new(Tracer), new(message.Request), new(record.Trace)
	if n := testing.AllocsPerRun(100, func() { tracer.Begin(request, trace) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
