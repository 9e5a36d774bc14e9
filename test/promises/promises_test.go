// Package promises holds what releases have promised, and checks that it still
// holds. Each list in testdata has one fact a line. A fact that is no longer true
// fails; a new one passes, and joins its list with
//
//	go test ./test/promises -update
//
// which never removes a line. The other files there are inputs that must keep working.
package promises

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

var update = flag.Bool("update", false, "add today's facts to the lists")

// facts is a set of lines.
type facts map[string]bool

func (f facts) add(format string, args ...any) {
	f[strings.TrimSpace(fmt.Sprintf(format, args...))] = true
}

func (f facts) sorted() []string { return slices.Sorted(maps.Keys(f)) }

// lacks returns those of the promised facts that f does not have.
func (f facts) lacks(promised facts) []string {
	return slices.DeleteFunc(promised.sorted(), func(fact string) bool { return f[fact] })
}

// keep fails the test for each line of the list that is not among the facts.
func (f facts) keep(t *testing.T, list string) {
	t.Helper()
	path, promised := filepath.Join("testdata", list), facts{}
	for line := range strings.Lines(string(read(t, path))) {
		promised.add("%s", line)
	}
	for _, fact := range f.lacks(promised) {
		t.Errorf("%s promises: %s", path, fact)
	}
	if *update {
		maps.Copy(promised, f)
		testkit.Must(t, os.WriteFile(path, []byte(strings.Join(promised.sorted(), "\n")+"\n"), 0o644))
	} else if len(promised) == 0 {
		t.Errorf("%s is empty", path)
	}
}

// leaves calls visit with the path and value of each scalar in a JSON text.
// The items of an array share a path.
func leaves(t *testing.T, text []byte, visit func(path string, value any)) {
	t.Helper()
	var walk func(string, any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, member := range value {
				walk(path+"."+key, member)
			}
		case []any:
			for _, item := range value {
				walk(path+"[]", item)
			}
		case nil:
		default:
			visit(path, value)
		}
	}
	var document any
	if err := json.Unmarshal(text, &document); err != nil {
		t.Fatalf("%v in %.500q", err, text)
	}
	walk("", document)
}

// addShape adds the path and type of each field of a JSON text.
func (f facts) addShape(t *testing.T, prefix string, text []byte) {
	t.Helper()
	leaves(t, text, func(path string, value any) {
		f.add("%s %s %s", prefix, path, strings.Replace(fmt.Sprintf("%T", value), "float64", "number", 1))
	})
}

func TestOnlyAddingAFieldKeepsAShape(t *testing.T) {
	promised := facts{}
	promised.addShape(t, "", []byte(`{"a": [{"b": 1}], "c": "x"}`))
	for text, want := range map[string][]string{
		`{"a": [{"b": 2, "new": true}], "c": "y"}`: nil,
		`{"a": [{"b": 1}]}`:                        {".c string"},
		`{"a": [{"b": "1"}], "c": "x"}`:            {".a[].b number"},
		`{"a": {"b": 1}, "c": null}`:               {".a[].b number", ".c string"},
	} {
		now := facts{}
		if now.addShape(t, "", []byte(text)); !slices.Equal(now.lacks(promised), want) {
			t.Errorf("%s lacks %q; want %q", text, now.lacks(promised), want)
		}
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	testkit.Must(t, err)
	return text
}

// output returns the standard output of a command, which must exit with code.
func output(t *testing.T, code int, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != code {
		t.Fatalf("%s: %v; want the exit code %d\n%s%s", cmd, err, code, &stderr, stdout)
	}
	return stdout
}

// goTool builds as "make build" does, so as to find its results in the cache.
func goTool(t *testing.T, args ...string) []byte {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = testkit.Root(t), append(os.Environ(), "CGO_ENABLED=0")
	return output(t, 0, cmd)
}
