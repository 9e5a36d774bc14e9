package main

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestCommandLine(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		line string
		code int
		want string
	}{
		{"--help", 0, "Zones:\n  --zone ZONE\n"},
		{"help settings", 0, "--connect-timeout TIME  (default 5s)  $ROUTER_DEFAULT_CONNECT_TIMEOUT\n"},
		{"version", 0, runtime.GOOS + "/" + runtime.GOARCH},
		{"completion bash", 0, "__start_zonerouter"},
		{"__complete --zone-p", 0, "--zone-policy\t"},
		{"__complete --balance l", 0, "leastconn\n"},
		{"--write-config - --route a.test=nowhere", 1, "expected HOST:PORT"},
		{"import absent.cfg", 1, "absent.cfg: no such file"},
		{"--write-config - --zone a", 0, "\nzone: a\n"},
		{"--manifest x", 1, "zonerouter: unknown flag: --manifest; did you mean --manifests?\n"},
		{"--http-port x", 1, `zonerouter: --http-port: bad value "x"`},
		{"explain --stats-port off http://shop.test/", 1, "no router is running here"},
		{"dem", 1, "demo"},
	} {
		p := testkit.Start(t, testkit.Command(t, strings.Fields(c.line)...))
		if code := p.Wait(); code != c.code || !strings.Contains(p.Output(), c.want) {
			t.Errorf("%s: got the exit code %d; want %d, and %q in:\n%s", c.line, code, c.code, c.want, p.Output())
		}
	}
}

func TestAWrittenConfigRunsAndIsWrittenAgainAlike(t *testing.T) {
	t.Parallel()
	first, second := filepath.Join(t.TempDir(), "first.yaml"), filepath.Join(t.TempDir(), "second.yaml")
	testkit.Run(t, testkit.Binary(t), "--write-config", first, "--zone", "a", "--route", "shop.test="+testkit.FreeAddr(t))
	testkit.Run(t, testkit.Binary(t), "--write-config", second, "--config", first)
	a, err := os.ReadFile(first)
	testkit.Must(t, err)
	if b, err := os.ReadFile(second); err != nil || !bytes.Equal(a, b) {
		t.Errorf("got %v and\n%s\nafter\n%s", err, b, a)
	}
	testkit.StartRouter(t, "--config", first).AwaitOutput(`"routes":1`)
}
