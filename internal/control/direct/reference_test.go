package direct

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
		{"`check`", reflect.TypeFor[Check]()},
		{"`certificates`", reflect.TypeFor[Certificate]()},
	} {
		fmt.Fprintf(&want, "\n### %s\n\n| Key | Meaning |\n|---|---|\n", section.title)
		for _, f := range fieldsOf(section.typ) {
			if shared[f.name] && section.typ != reflect.TypeFor[Check]() {
				continue
			}
			shared[f.name] = section.typ == reflect.TypeFor[Backend]()
			doc := strings.ReplaceAll(f.doc, "*", `\*`)
			if len(f.enum) > 0 {
				doc = "`" + strings.Join(f.enum, "`, `") + "`. " + doc
			}
			if f.typ == reflect.TypeFor[PEM]() {
				doc = "*PEM.* " + doc
			}
			if f.required {
				doc = "Required. " + doc
			}
			fmt.Fprintf(&want, "| `%s` | %s |\n", f.name, doc)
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
