package scenario

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/bench/internal/result"
)

func TestRatiosAreToTheBestHAProxy(t *testing.T) {
	values := map[string][]float64{"zonerouter-1": {8}, "zonerouter-2": {16}, "haproxy-1": {2}, "haproxy-2": {4}, "nginx": {32}}
	var entrants []*entrant
	for _, name := range []string{"zonerouter-1", "zonerouter-2", "haproxy-1", "haproxy-2", "nginx"} {
		kind, _, _ := strings.Cut(name, "-")
		entrants = append(entrants, &entrant{name: name, kind: kind})
	}
	for lowIsGood, want := range map[bool][]string{
		false: {"zonerouter-1/haproxy-2 2 true", "zonerouter-2/zonerouter-1 2 false", "zonerouter-2/haproxy-2 4 true", "haproxy-1/haproxy-2 0.5 false", "nginx/haproxy-2 8 false"},
		true:  {"zonerouter-1/haproxy-1 4 true", "zonerouter-2/zonerouter-1 2 false", "zonerouter-2/haproxy-1 8 true", "haproxy-2/haproxy-1 2 false", "nginx/haproxy-1 16 false"},
	} {
		var out env
		out.compare(entrants, measure{of: func(en *entrant) []float64 { return values[en.name] }, lowIsGood: lowIsGood}, result.AtLeast(1))
		var got []string
		for _, f := range out.Figures {
			got = append(got, fmt.Sprintf("%s/%s %v %v", f.Proxy, f.Against, f.Median(), f.Target != nil))
		}
		if !slices.Equal(got, want) {
			t.Errorf("with lowIsGood %v:\n got %q\nwant %q", lowIsGood, got, want)
		}
	}
}

func TestPublishedHoldsTheHeadlinesAndTheRivalRows(t *testing.T) {
	published, err1 := Select([]string{Published})
	more, err2 := Select(append([]string{Published, Headline, "hot"}, rivalRows...))
	if err1 != nil || err2 != nil || len(published) != len(more) || len(published) == len(All) {
		t.Errorf("%d are published, and %d with those, of %d (%v, %v)", len(published), len(more), len(All), err1, err2)
	}
}

func TestSelectKeepsTheOrderAndDropsRepeats(t *testing.T) {
	got, err := Select([]string{"edge", "plain", "edge"})
	if err != nil || len(got) != 2 || got[0].Name != "plain" || got[1].Name != "edge" {
		t.Errorf("got %v, %v", got, err)
	}
}
