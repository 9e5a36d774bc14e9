package testkit

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// HAProxy returns the path of the HAProxy that tests compare the router with:
// $TEST_HAPROXY, or else the one that is installed.
func HAProxy(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("TEST_HAPROXY"); path != "" {
		return path
	}
	return Tool(t, "haproxy")
}

// HAProxyVersion returns the branch of [HAProxy], such as "2.6".
func HAProxyVersion(t testing.TB) string {
	t.Helper()
	output, err := exec.Command(HAProxy(t), "-v").Output()
	Must(t, err)
	version := regexp.MustCompile(`version (\d+\.\d+)`).FindSubmatch(output)
	if version == nil {
		t.Fatalf("haproxy -v names no version: %s", output)
	}
	return string(version[1])
}

// StartHAProxy runs [HAProxy] with a configuration, and waits until it listens on addr.
func StartHAProxy(t testing.TB, config, addr string) *Process {
	t.Helper()
	file := WriteFile(t, filepath.Join(t.TempDir(), "haproxy.cfg"), config+"\n")
	p := Start(t, exec.Command(HAProxy(t), "-db", "-f", file))
	p.AwaitListening(addr)
	return p
}

// AwaitListening waits until addr accepts connections.
func (p *Process) AwaitListening(addr string) {
	p.t.Helper()
	p.Await(func() error {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
		}
		return err
	})
}
