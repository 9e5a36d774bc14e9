package healthcheck

import (
	"strings"
	"testing"
	"time"
)

// play runs a script of events, pauses, and the states expected in between.
func play(t *testing.T, script string) *Machine {
	t.Helper()
	events := map[string]Event{
		"pass": ProbePassed, "fail": ProbeFailed, "connect": Connected, "refuse": ConnectFailed,
		"silence": Silence, "overload": Overloaded, "vanish": Vanished,
	}
	var m Machine
	var now time.Duration
	for i, word := range strings.Fields(script) {
		if event, ok := events[word]; ok {
			m.Apply(event, now)
		} else if pause, err := time.ParseDuration(word); err == nil {
			now += pause
			m.Apply(TimePassed, now)
		} else if got := strings.ToUpper(m.State().String()); got != word {
			t.Errorf("%q: %s at word %d", script, got, i)
		}
	}
	return &m
}

func TestMachine(t *testing.T) {
	for name, script := range map[string]string{
		"the first probe counts at once":  "UP fail DOWN pass DOWN pass UP",
		"three failures in a row":         "pass fail fail pass fail fail UP fail DOWN 1h DOWN pass fail pass DOWN pass UP",
		"three connects in a row":         "refuse refuse connect refuse refuse UP refuse EJECTED",
		"ejection doubles":                "refuse refuse refuse 999ms EJECTED 1ms UP refuse 1999ms EJECTED 1ms UP refuse 3s EJECTED 1s UP",
		"ejection is capped":              "refuse refuse refuse 1s refuse 2s refuse 4s refuse 8s refuse 16s refuse 29s EJECTED 1s UP",
		"a connect resets the doubling":   "refuse refuse refuse 1s refuse 2s connect refuse refuse refuse 1s UP",
		"stragglers do not prolong it":    "refuse refuse refuse refuse refuse 1s UP",
		"probes end an ejection":          "pass pass refuse refuse refuse pass EJECTED pass UP refuse UP",
		"probes confirm an ejection":      "refuse refuse refuse fail fail fail DOWN 1m DOWN",
		"a suspect is cleared by a probe": "silence SUSPECT connect 1h SUSPECT pass UP",
		"busy is not ejected":             "silence overload BUSY silence overload overload BUSY pass UP",
		"unreachable needs probes":        "pass pass silence vanish UNREACHABLE 1h connect overload pass UNREACHABLE vanish pass UNREACHABLE pass UP",
		"a refusal is an answer":          "vanish fail DOWN",
		"down may vanish too":             "fail silence DOWN vanish UNREACHABLE",
	} {
		t.Run(name, func(t *testing.T) { play(t, script) })
	}
}

func TestNextProbe(t *testing.T) {
	for _, c := range []struct {
		script         string
		interval, want time.Duration
	}{
		{"pass", 5 * time.Second, 5 * time.Second},
		{"pass", 0, 0},
		{"pass fail", 5 * time.Second, time.Second},
		{"silence", 0, time.Second},
		{"fail", 200 * time.Millisecond, 200 * time.Millisecond},
	} {
		if got := play(t, c.script).NextProbe(c.interval); got != c.want {
			t.Errorf("%q at an interval of %v: got %v, want %v", c.script, c.interval, got, c.want)
		}
	}
}
