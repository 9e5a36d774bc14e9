package annotations

import (
	"bytes"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite the reference page")

func TestReferencePage(t *testing.T) {
	type group struct {
		Prefix string
		Rows   []string
	}
	var data struct {
		Groups  []group
		Foreign []string
	}
	for _, prefix := range prefixes {
		g := group{Prefix: prefix}
		for _, a := range rows {
			if short, ok := strings.CutPrefix(a.name, prefix); ok {
				g.Rows = append(g.Rows, strings.Join([]string{"`" + short + "`", a.value, a.fallback, a.kinds.String(), a.effect}, " | "))
			}
		}
		data.Groups = append(data.Groups, g)
	}
	for _, prefix := range slices.Backward(slices.Sorted(maps.Keys(equivalents))) {
		for _, short := range slices.Sorted(maps.Keys(equivalents[prefix])) {
			data.Foreign = append(data.Foreign, "`"+prefix+short+"` | "+equivalents[prefix][short])
		}
	}
	var page bytes.Buffer
	if err := template.Must(template.ParseFiles("testdata/annotations.md.tmpl")).Execute(&page, data); err != nil {
		t.Fatal(err)
	}

	path := filepath.Join(testkit.Root(t), "docs", "annotations.md")
	if *update {
		testkit.WriteFile(t, path, page.String())
	}
	if have, err := os.ReadFile(path); !bytes.Equal(have, page.Bytes()) {
		t.Errorf("docs/annotations.md is stale (%v); run make generate", err)
	}
}
