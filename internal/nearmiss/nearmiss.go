// Package nearmiss finds the name that a misspelt one was meant to be.
package nearmiss

import (
	"fmt"
	"strings"
)

// Closest returns the candidate that name most likely stands for, if any is
// close enough to suggest. Case, '-' and '_' make no difference. Among equally
// close candidates the first wins. A long prefix that all names share loosens
// the match, so callers cut it off first.
func Closest(name string, candidates []string) (string, bool) {
	folded := fold(name)
	best, bound := "", min(3, 1+len(folded)/5)+1
	for _, c := range candidates {
		f := fold(c)
		if len(f)-len(folded) >= bound || len(folded)-len(f) >= bound {
			continue
		}
		// A name that shares no letter is no near miss, however short.
		if d := distance(folded, f); d < bound && d < len(folded) {
			best, bound = c, d
		}
	}
	return best, best != ""
}

// Hint returns `; did you mean "x"?`, to end a message with, or nothing.
func Hint(name string, candidates []string) string {
	if c, ok := Closest(name, candidates); ok {
		return fmt.Sprintf("; did you mean %q?", c)
	}
	return ""
}

var separators = strings.NewReplacer("-", "", "_", "")

func fold(s string) string { return separators.Replace(strings.ToLower(s)) }

// distance counts insertions, deletions, substitutions and swaps of neighbours.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			cost := 1
			if a[i-1] == b[j-1] {
				cost = 0
			}
			row[j] = min(old[j]+1, row[j-1]+1, old[j-1]+cost)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
