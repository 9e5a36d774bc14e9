package settings

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestADurationNeedsItsUnit(t *testing.T) {
	for key, unit := range map[string]string{"serverTimeout": "ms", "healthCheckInterval": "ms", "drainTimeout": "s", "requestTimeout": "s"} {
		args := []string{"--config", testkit.WriteFile(t, filepath.Join(t.TempDir(), "router.yaml"), "kind: RouterConfig\n"+key+": 600\n")}
		if _, err := Load(args, nil); err == nil || !strings.Contains(err.Error(), "router.yaml:2: "+key+": 600 needs a unit") {
			t.Errorf("%s: got %v", key, err)
		}
		// A file of the first release is written anew with the meaning that it had.
		text, err := Export(args, nil, "")
		if err != nil || !strings.Contains(string(text), "\n"+key+": 600"+unit+"\n") {
			t.Errorf("%s was not migrated: %v", key, err)
		}
	}
	if _, err := Load([]string{"--server-timeout", "60"}, nil); err == nil {
		t.Error("a flag of our own takes a bare number")
	}
	s, err := Load([]string{"--request-timeout", "5"}, []string{"ROUTER_DEFAULT_SERVER_TIMEOUT=60", "ROUTER_MAX_SHUTDOWN_TIMEOUT=60"})
	if err != nil || s.Defaults.ServerTimeout != 60*time.Millisecond || s.Timeouts.Drain != time.Minute {
		t.Errorf("the stock spellings give %+v, %v", s, err)
	}
}
