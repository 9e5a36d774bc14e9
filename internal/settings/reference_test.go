package settings

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite the generated files")

func TestGeneratedFiles(t *testing.T) {
	for name, want := range map[string][]byte{"settings.md": referencePage(), "routerconfig.schema.json": configSchema()} {
		path := filepath.Join(testkit.Root(t), "docs", name)
		if *update {
			testkit.WriteFile(t, path, string(want))
		}
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("docs/%s is stale; run make generate", name)
		}
	}
}

const referenceIntroduction = `<!-- Generated from internal/settings by "make generate". -->

# Settings

A setting has a flag, usually a variable, and a key in the config file. Flag beats variable beats file, and an empty value counts as unset. Variables that do not start with ´ZONEROUTER_´ are the stock router's, and mean what they mean there.

- The key is the flag in camel case: ´--http-port´ is ´httpPort´. ´zonerouter --write-config FILE´ writes every key with its value in force. [routerconfig.schema.json](routerconfig.schema.json) describes the file to editors.
- In the file, a relative path starts from the file's folder, and a secret may be ´{env: NAME}´ or ´{file: PATH}´. [standalone.md](standalone.md) describes its routes, listeners and certificates.
- A list is written with commas, or by repeating its flag. In ´ZONEROUTER_MANIFESTS´, colons separate paths.
- ´TIME´ is a whole number with one of ´us´, ´ms´, ´s´, ´m´, ´h´ or ´d´. A flag or a key needs the unit; a variable without one counts milliseconds. ´DURATION´ is Go's, such as ´1m30s´.
- A bad value stops start-up, with one exception kept from the stock router: a bad ´TIME´ in a variable gives a warning and the default.
- A file marked *watched* is read again when it changes, or on SIGHUP. If it is then unfit, its last good contents stay in use.
`

func referencePage() []byte {
	var b bytes.Buffer
	b.WriteString(strings.ReplaceAll(referenceIntroduction, "´", "`"))
	for _, g := range documented() {
		fmt.Fprintf(&b, "\n## %s\n\n| Flag and variable | Default | Meaning |\n|---|---|---|\n", g.title)
		for _, r := range g.rows {
			names := slices.Concat([]string{strings.TrimSpace("--" + r.name + " " + r.kind.placeholder)}, strings.Fields(r.variables))
			help := strings.NewReplacer("*", `\*`, "$", `\$`).Replace(r.help)
			if r.kind.isSecret {
				help += " A secret."
			}
			fmt.Fprintf(&b, "| %s | %s | %s |\n", code(names, "<br>"), code(strings.Fields(r.preset), ""), help)
		}
	}
	b.WriteString("\n## Accepted without effect\n\nEach of these is named in the log at start, with the reason.\n\n| Flags and variables | Reason |\n|---|---|\n")
	for _, group := range inerts {
		fmt.Fprintf(&b, "| %s | %s%s. |\n", code(group.list(), ", "), strings.ToUpper(group.reason[:1]), group.reason[1:])
	}
	return b.Bytes()
}

// code sets each text as code, fit for a table cell.
func code(texts []string, separator string) string {
	var spans []string
	for _, text := range texts {
		spans = append(spans, "`"+strings.ReplaceAll(text, "|", `\|`)+"`")
	}
	return strings.Join(spans, separator)
}
