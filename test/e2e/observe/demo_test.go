//go:build e2e

// Package observe_test points real Prometheus, rsyslog, HAProxy and Chromium at the router.
package observe_test

import (
	"net"
	"os"
	"regexp"
	"syscall"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// demo is "zonerouter demo" on free ports.
type demo struct {
	*testkit.Process
	testkit.Ports
	t         *testing.T
	manifests string
}

func startDemo(t *testing.T) *demo {
	t.Helper()
	d := &demo{t: t, Ports: testkit.FreePorts(t)}
	d.Process = testkit.Start(t, testkit.Command(t, "demo",
		"--http-port", portOf(d.HTTP), "--https-port", portOf(d.HTTPS), "--stats-port", portOf(d.Admin)))
	d.AwaitOutput("http://" + d.Admin + "/")
	d.AwaitOutput("Ctrl-C")
	d.manifests = regexp.MustCompile(`\S+demo\.yaml`).FindString(d.Output())
	t.Cleanup(func() { // It removes its files only if it is asked to stop.
		d.Signal(syscall.SIGTERM)
		d.Wait()
	})
	return d
}

// add appends to the demo's manifests.
func (d *demo) add(yaml string) {
	d.t.Helper()
	before, err := os.ReadFile(d.manifests)
	if err != nil {
		d.t.Fatal(err)
	}
	testkit.WriteFile(d.t, d.manifests, string(before)+"---\n"+yaml)
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
