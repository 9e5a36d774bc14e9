package routeindex

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestUpdatesAgreeWithSettingAll(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	path := func() (p string) {
		for range random.IntN(4) {
			p += []string{"/a", "/ab", "/b", "/"}[random.IntN(4)]
		}
		return p
	}
	var index *Index[int]
	wanted := map[string]Entry[int]{}
	for step := range 2000 {
		before, editor, p := index, index.Edit(), path()
		was := before.Entries("h")
		var entries []Entry[int]
		if delete(wanted, pattern(p)); random.IntN(2) == 0 {
			entries = []Entry[int]{{p, 1, step}}
			wanted[pattern(p)] = entries[0]
		}
		editor.Update("h", p, func([]Entry[int]) []Entry[int] { return entries })
		index = editor.Index()
		editor.Set("h", slices.Collect(maps.Values(wanted)))
		whole, probe := editor.Index(), path()
		got, _ := index.Lookup("h", probe, 1)
		if want, _ := whole.Lookup("h", probe, 1); got != want || len(index.Entries("h")) != len(wanted) {
			t.Fatalf("step %d: %s gives %d, want %d", step, probe, got, want)
		}
		if !slices.Equal(was, before.Entries("h")) {
			t.Fatalf("step %d changed the index before it", step)
		}
	}
}
