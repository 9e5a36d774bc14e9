package routeindex_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/zonerouter/zonerouter/routeindex"
)

type (
	index = routeindex.Index[int]
	entry = routeindex.Entry[int]
)

// reference is the plainest statement of the rules.
type reference map[string][]entry

func (r reference) lookup(host, path string, classes uint8) (int, bool) {
	var keys []string
	if !strings.HasPrefix(host, "*.") {
		keys = append(keys, host)
	}
	if label, parent, ok := strings.Cut(host, "."); ok && label != "" {
		keys = append(keys, "*."+parent)
	}
	for _, key := range keys {
		best, longest := 0, -1
		for _, e := range r[key] {
			p := e.Path
			if strings.Trim(p, "/") == "" {
				p = ""
			}
			matches := p == "" || path == p || strings.HasPrefix(path, p+"/") || strings.HasSuffix(p, "/") && strings.HasPrefix(path, p)
			if matches && e.Classes&classes != 0 && len(p) > longest {
				best, longest = e.Value, len(p)
			}
		}
		if longest >= 0 {
			return best, true
		}
	}
	return 0, false
}

func build(r reference) *index {
	e := (*index)(nil).Edit()
	for host, entries := range r {
		e.Set(host, entries)
	}
	return e.Index()
}

func TestLookup(t *testing.T) {
	x := build(reference{
		"shop.test":   {{"/a", 1, 1}, {"/a/", 1, 2}, {"/a/b", 1, 3}, {"/a/%41", 1, 4}, {"/dir/", 1, 5}, {"/a/b", 3, 6}},
		"*.test":      {{"/w", 1, 7}},
		"root.test":   {{"//", 1, 8}, {"", 3, 9}, {"/", 4, 10}},
		"*.shop.test": {{"", 1, 11}},
	})
	for _, c := range []struct {
		host, path string
		classes    uint8
		want       int
	}{
		{"shop.test", "/a", 1, 1},
		{"shop.test", "/a/", 1, 2},
		{"shop.test", "/a/bc", 1, 2},
		{"shop.test", "/a/../x", 1, 2},
		{"shop.test", "/a/b/c", 1, 3},
		{"shop.test", "/a/%41", 1, 4},
		{"shop.test", "/ab", 1, 0},
		{"shop.test", "/a;x", 1, 0},
		{"shop.test", "/A", 1, 0},
		{"shop.test", "/%61", 1, 0},
		{"shop.test", "//a", 1, 0},
		{"shop.test", "/dir", 1, 0},
		{"shop.test", "/dir/x", 1, 5},
		{"shop.test", "/a/b", 2, 6},
		{"shop.test", "/a/b", 0, 0},
		{"shop.test", "/w/x", 1, 7},
		{"root.test", "/w", 1, 8},
		{"root.test", "*", 2, 9},
		{"root.test", "", 4, 10},
		{"x.shop.test", "/", 1, 11},
		{"y.x.shop.test", "/", 1, 0},
		{".shop.test", "/", 1, 0},
		{"test", "/w", 1, 0},
		{"x", "/.shop.test/", 1, 0},
		{"", "", 1, 0},
	} {
		if got, ok := x.Lookup(c.host, c.path, c.classes); got != c.want || ok != (c.want != 0) {
			t.Errorf("Lookup(%q, %q, %d) = %d, %v; want %d", c.host, c.path, c.classes, got, ok, c.want)
		}
	}
}

func words(r *rand.Rand, most int, parts ...string) (s string) {
	for range r.IntN(most + 1) {
		s += parts[r.IntN(len(parts))]
	}
	return s
}

// Small alphabets make hosts and paths collide and nest. Every version is
// checked last, after all the edits that must have left it alone.
func TestEveryVersionAgreesWithReference(t *testing.T) {
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		host := func() string { return words(r, 1, "*.", ".") + words(r, 2, "a.", "b.") + "test" }
		path := func() string { return words(r, 6, "/", "/", "a", "b", "/a", "\xff") }

		versions, models := []*index{nil}, []reference{{}}
		for range 12 {
			from := r.IntN(len(versions))
			editor, model := versions[from].Edit(), maps.Clone(models[from])
			for range r.IntN(8) {
				var entries []entry
				for range r.IntN(2) + r.IntN(2)*r.IntN(12) {
					entries = append(entries, entry{path(), uint8(r.IntN(8)), r.Int()})
				}
				h := host()
				model[h] = slices.Clone(entries)
				editor.Set(h, entries)
				clear(entries)
				if r.IntN(4) == 0 {
					versions, models = append(versions, editor.Index()), append(models, maps.Clone(model))
				}
			}
			versions, models = append(versions, editor.Index()), append(models, model)
		}

		for i, x := range versions {
			for range 100 {
				h, p, classes := host(), path()+path(), uint8(r.IntN(8))
				want, wantOK := models[i].lookup(h, p, classes)
				if got, ok := x.Lookup(h, p, classes); got != want || ok != wantOK {
					t.Fatalf("seed %d: Lookup(%q, %q, %d) = %d, %v; want %d, %v in %v", seed, h, p, classes, got, ok, want, wantOK, models[i])
				}
				if got := x.Entries(h); !slices.Equal(got, models[i][h]) {
					t.Fatalf("seed %d: Entries(%q) = %v, want %v", seed, h, got, models[i][h])
				}
			}
		}
	}
}

func hostName(i int) string {
	return fmt.Sprintf("service-%d-team-%d.apps.cluster.example.com", i, i%97)
}

func withHosts(n int) *index {
	e := (*index)(nil).Edit()
	for i := range n {
		e.Set(hostName(i), []entry{{"", 1, i}})
	}
	return e.Index()
}

func TestManyHostsComeAndGo(t *testing.T) {
	const n = 20_000
	full := withHosts(n)
	e := full.Edit()
	for i := 0; i < n; i += 2 {
		e.Set(hostName(i), nil)
	}
	half := e.Index()
	for i := 1; i < n; i += 2 {
		e.Set(hostName(i), nil)
	}
	empty := e.Index()
	for i := range n + 100 {
		for x, want := range map[*index]bool{full: i < n, half: i < n && i%2 == 1, empty: false} {
			if got, ok := x.Lookup(hostName(i), "/", 1); ok != want || ok && got != i {
				t.Fatalf("host %d: got %d, %v; want it present: %v", i, got, ok, want)
			}
		}
	}
}

func TestAppendingToEntriesLeavesIndexAlone(t *testing.T) {
	x := build(reference{"a.test": {{"/a", 1, 1}, {"/b", 1, 2}, {"/c", 1, 3}, {"/d", 1, 4}, {"/e", 1, 5}}})
	first := append(x.Entries("a.test"), entry{Value: 6})
	second := append(x.Entries("a.test"), entry{Value: 7})
	if first[5].Value != 6 || second[5].Value != 7 {
		t.Errorf("two appends shared an array: %v, %v", first, second)
	}
}

func TestLookupDoesNotAllocate(t *testing.T) {
	x := build(reference{"a.test": {{"/a", 1, 1}, {"/a/b", 1, 2}}, "*.test": {{"", 1, 3}}})
	if n := testing.AllocsPerRun(100, func() { x.Lookup("a.test", "/a/b/c", 1); x.Lookup("a.test", "/x", 1) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestReadWhileEditing(t *testing.T) {
	var published atomic.Pointer[index]
	published.Store(withHosts(1000))
	var wg sync.WaitGroup
	wg.Go(func() {
		for i := range 1000 {
			e := published.Load().Edit()
			e.Set(hostName(i), []entry{{"/", 1, i}, {"/new", 1, -1}})
			published.Store(e.Index())
		}
	})
	for i := range 20_000 {
		if got, ok := published.Load().Lookup(hostName(i%1000), "/x", 1); !ok || got != i%1000 {
			t.Errorf("host %d: got %d, %v", i%1000, got, ok)
		}
	}
	wg.Wait()
}

func FuzzLookup(f *testing.F) {
	f.Add("/a /a/ /a/b // /ab", "/a/b/c")
	f.Fuzz(func(t *testing.T, patterns, path string) {
		model := reference{}
		for i, p := range strings.Split(patterns, " ") {
			model["a.test"] = append(model["a.test"], entry{p, uint8(i%3 + 1), i})
		}
		want, wantOK := model.lookup("a.test", path, 1)
		if got, ok := build(model).Lookup("a.test", path, 1); got != want || ok != wantOK {
			t.Errorf("got %d, %v; want %d, %v", got, ok, want, wantOK)
		}
	})
}
