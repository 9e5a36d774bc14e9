package settings

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// try loads what one would type in a shell: variables, then flags.
func try(words ...string) (*Settings, error) {
	env, args := testkit.SplitEnv(words)
	return Load(args, env)
}

func mustLoad(t *testing.T, words ...string) *Settings {
	t.Helper()
	s, err := try(words...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// configFile writes a RouterConfig whose body starts on line 2.
func configFile(t *testing.T, body string) string {
	t.Helper()
	return testkit.WriteFile(t, filepath.Join(t.TempDir(), "router.yaml"), "kind: RouterConfig\n"+body)
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got the error %q; want one line with %q", err, part)
		}
	}
}

func wantNote(t *testing.T, s *Settings, warning bool, setting, part string) {
	t.Helper()
	for _, n := range s.Notes {
		if n.Warning == warning && strings.Contains(n.Setting, setting) && strings.Contains(n.Message, part) {
			return
		}
	}
	t.Errorf("got the notes %+v; want one on %s with %q (warning: %t)", s.Notes, setting, part, warning)
}
