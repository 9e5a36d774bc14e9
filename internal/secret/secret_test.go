package secret

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

func TestForms(t *testing.T) {
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "sub/key"), "hunter2")
	testkit.WriteFile(t, filepath.Join(dir, "large"), strings.Repeat("x", maxSize+1))
	t.Setenv("TEST_SECRET", "hunter2")
	for text, want := range map[string]string{
		"hunter2":            "hunter2",
		"{env: TEST_SECRET}": "hunter2",
		"{file: sub/key}":    "hunter2",
		"{env: TEST_UNSET}":  "the variable TEST_UNSET is not set",
		"{file: absent}":     "no such file",
		"{file: large}":      "larger than the limit of 4 MiB",
		"{fiel: a}":          `fiel: unknown field; did you mean "file"?`,
		"{env: A, file: b}":  "give either",
	} {
		root, err := yamldoc.Document{Text: []byte(text), Line: 1}.Parse()
		if err != nil {
			t.Fatal(err)
		}
		var v Value
		var got string
		if _, err = yamldoc.Decode(root, "", &v); err == nil {
			got, err = v.In(dir).Read()
		}
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || strings.Contains(fmt.Sprint(v), "hunter2") {
			t.Errorf("%s: got %q, printed as %v; want %q", text, got, v, want)
		}
	}
}
