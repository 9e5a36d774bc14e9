package nearmiss

import (
	"strings"
	"testing"
)

func TestClosest(t *testing.T) {
	names := []string{"to", "port", "path", "host", "timeout", "timeout-tunnel", "ip_allowlist", "wildcardPolicy"}
	for name, want := range map[string]string{
		"ports":                    "port",
		"hots":                     "host",
		"timout":                   "timeout",
		"timeout_tunel":            "timeout-tunnel",
		"ip-allowlist":             "ip_allowlist",
		"WILDCARD_POLICY":          "wildcardPolicy",
		"termination":              "",
		"t":                        "",
		"":                         "",
		strings.Repeat("a", 1<<20): "",
	} {
		if got, ok := Closest(name, names); got != want || ok != (want != "") {
			t.Errorf("Closest(%.20q) = %q, %v; want %q", name, got, ok, want)
		}
	}
}

func TestHint(t *testing.T) {
	if got := Hint("sorce", []string{"random", "source"}); got != `; did you mean "source"?` {
		t.Errorf("got %q", got)
	}
	if got := Hint("first", []string{"random", "source"}); got != "" {
		t.Errorf("got %q", got)
	}
}
