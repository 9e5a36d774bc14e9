package result

import (
	"slices"
	"testing"
)

func TestMedian(t *testing.T) {
	for want, values := range map[float64][]float64{0: nil, 2: {9, 1, 2}, 2.5: {3, 100, 1, 2}} {
		if got := Median(values); got != want {
			t.Errorf("Median(%v) = %v, want %v", values, got, want)
		}
	}
}

func TestRatiosPairRounds(t *testing.T) {
	if got, want := Ratios([]float64{2, 30, 1, 7}, []float64{1, 10, 0}), []float64{2, 3}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTargetsJudgeTheMedian(t *testing.T) {
	values := []float64{0.5, 1.25, 9}
	for _, c := range []struct {
		figure Figure
		want   bool
	}{
		{Figure{Values: values, Target: AtLeast(1.25)}, true},
		{Figure{Values: values, Target: AtLeast(1.26)}, false},
		{Figure{Values: values, Target: AtMost(1.25)}, true},
		{Figure{Values: values, Target: AtMost(1.24)}, false},
		{Figure{Target: AtMost(1)}, false},
	} {
		if got := c.figure.Met(); got != c.want {
			t.Errorf("%v against %+v: met = %v", c.figure.Values, *c.figure.Target, got)
		}
	}
}
