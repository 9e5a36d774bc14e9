package routespec

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/standalone.md")

func TestManualListsEveryKey(t *testing.T) {
	const path, marker = "../../../docs/standalone.md", "by \"make generate\". -->\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, _, _ := strings.Cut(string(page), marker)
	var want strings.Builder
	want.WriteString(prose + marker)
	shared := map[string]bool{}
	for _, section := range []struct {
		title string
		typ   reflect.Type
	}{
		{"`routes` and `listeners`", reflect.TypeFor[Backend]()},
		{"`routes` only", reflect.TypeFor[Route]()},
		{"`listeners` only", reflect.TypeFor[Listener]()},
		{"An item of `to`", reflect.TypeFor[Address]()},
		{"`check`", reflect.TypeFor[Check]()},
		{"`certificates`", reflect.TypeFor[Certificate]()},
	} {
		fmt.Fprintf(&want, "\n### %s\n\n| Key | Meaning |\n|---|---|\n", section.title)
		for _, f := range FieldsOf(section.typ) {
			if slices.ContainsFunc(everyday.Kinds, func(k everyday.Kind) bool { return k.Key == f.Name }) || shared[f.Name] && section.typ != reflect.TypeFor[Check]() {
				continue
			}
			shared[f.Name] = section.typ == reflect.TypeFor[Backend]()
			doc := strings.ReplaceAll(f.Doc, "*", `\*`)
			if len(f.Enum) > 0 {
				doc = "`" + strings.Join(f.Enum, "`, `") + "`. " + doc
			}
			if f.Type == reflect.TypeFor[PEM]() {
				doc = "*PEM.* " + doc
			}
			if f.Required {
				doc = "Required. " + doc
			}
			fmt.Fprintf(&want, "| `%s` | %s |\n", f.Name, doc)
		}
	}
	if *update {
		err = os.WriteFile(path, []byte(want.String()), 0o644)
	} else if want.String() != string(page) {
		t.Error("docs/standalone.md is stale; run make generate")
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestManualListsEveryFilter(t *testing.T) {
	const path, marker = "../../../docs/filters.md", "by \"make generate\". -->\n"
	page, err := os.ReadFile(path)
	testkit.Must(t, err)
	prose, _, _ := strings.Cut(string(page), marker)
	want := prose + marker
	for i, f := range FieldsOf(reflect.TypeFor[everyday.Rules]()) {
		want += fmt.Sprintf("\n### `%s`, `%s`\n\n%s\n", f.Name, everyday.Kinds[i].Annotation, f.Doc)
		if f.Type.Elem().Kind() != reflect.Struct {
			continue
		}
		want += "\n| Key | Meaning |\n|---|---|\n"
		for _, key := range FieldsOf(f.Type.Elem()) {
			marks := map[bool]string{true: "*Short form.* "}[key.Short] + map[bool]string{true: "Required. "}[key.Required]
			want += fmt.Sprintf("| `%s` | %s%s |\n", key.Name, marks, strings.ReplaceAll(key.Doc, "*", `\*`))
		}
	}
	if *update {
		testkit.WriteFile(t, path, want)
	} else if want != string(page) {
		t.Error("docs/filters.md is stale; run make generate")
	}
}
