package routespec

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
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
			if shared[f.Name] && section.typ != reflect.TypeFor[Check]() {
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
