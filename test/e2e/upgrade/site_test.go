//go:build e2e

// Package upgrade tests how the router's process is replaced and stopped.
package upgrade

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// site is an HTTP route and a TCP listener in a config file, with their pods.
type site struct {
	testkit.Ports
	t      *testing.T
	dir    string
	tcp    string
	web    *routertest.Pod
	routes string
}

func newSite(t *testing.T) *site {
	dir, err := os.MkdirTemp("", "site") // A socket's path must be short.
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, os.RemoveAll(dir)) })
	s := &site{t: t, dir: dir, Ports: testkit.FreePorts(t), tcp: testkit.FreeAddr(t), web: routertest.NewPod(t, "web")}
	s.web.HandleFunc("/ticks", func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			fmt.Fprint(w, ".")
			w.(http.Flusher).Flush()
			time.Sleep(5 * time.Millisecond)
		}
	})
	mirror := testkit.NewPod(t).Script(func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	s.routes = fmt.Sprintf(`kind: RouterConfig
defaultCertificatePath: tls.pem
routes: [{host: shop.test, to: [%q]}]
listeners: [{listen: %q, to: [%q]}]
`, s.web.Addr, s.tcp, mirror.Addr)
	testkit.WriteFile(t, s.path("tls.pem"), testpki.SelfSigned(testpki.Spec{Hosts: []string{"shop.test"}}).PEM())
	s.configure("")
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) configure(settings string) {
	testkit.WriteFile(s.t, s.path("router.yaml"), s.routes+settings+"\n")
}

// install changes what the path of the router's binary leads to.
func (s *site) install(target string) {
	testkit.Must(s.t, errors.Join(os.Symlink(target, s.path("next")), os.Rename(s.path("next"), s.path("zonerouter"))))
}

// command returns what starts the router without root. The words are variables, then flags.
func (s *site) command(words ...string) *exec.Cmd {
	env, args := testkit.SplitEnv(words)
	s.install(testkit.Binary(s.t))
	cmd := exec.Command(s.path("zonerouter"), append(args, "--config", s.path("router.yaml"))...)
	cmd.Env = append(s.Env(), env...)
	testkit.WithoutRoot(s.t, cmd)
	return cmd
}

// line is the processes of one router. They share the first one's log.
type line struct {
	*testkit.Router
	t *testing.T
}

func (s *site) start(words ...string) *line { return s.run(s.command(words...)) }

func (s *site) run(cmd *exec.Cmd) *line {
	l := &line{&testkit.Router{Process: testkit.Start(s.t, cmd), Ports: s.Ports}, s.t}
	s.t.Cleanup(func() {
		for _, pid := range l.pids() {
			if l.alive(pid) {
				_ = syscall.Kill(pid, syscall.SIGKILL) // It may have just ended.
			}
		}
	})
	l.AwaitOutput(`"msg":"ready"`)
	return l
}

var (
	upgraded = regexp.MustCompile(`"msg":"upgraded[^\n]*"pid":(\d+)`)
	failed   = regexp.MustCompile(`the upgrade has failed.*`)
)

// pids returns the processes that have served, the first one first.
func (l *line) pids() []int {
	pids := []int{l.PID()}
	for _, match := range upgraded.FindAllStringSubmatch(l.Output(), -1) {
		pid, _ := strconv.Atoi(match[1])
		pids = append(pids, pid)
	}
	return pids
}

func (l *line) serving() int {
	pids := l.pids()
	return pids[len(pids)-1]
}

// alive is false for a zombie, and for another process that has got the same ID.
func (l *line) alive(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := process.Stat()
	return err == nil && stat.State != "Z" && stat.PGRP == l.PID()
}

func (l *line) awaitEnd(pids ...int) {
	l.t.Helper()
	for _, pid := range pids {
		testkit.Eventually(l.t, func() error {
			if l.alive(pid) {
				return fmt.Errorf("process %d is still running", pid)
			}
			return nil
		})
	}
}

// attempt returns the log's line if the upgrade that cause brings about fails.
func (l *line) attempt(cause func()) (failure string) {
	l.t.Helper()
	before := len(l.Output())
	cause()
	testkit.Eventually(l.t, func() error {
		news := l.Output()[before:]
		if failure = failed.FindString(news); failure == "" && !upgraded.MatchString(news) {
			return errors.New("no upgrade has ended")
		}
		return nil
	})
	return failure
}

func (l *line) signalUpgrade() { testkit.Must(l.t, syscall.Kill(l.serving(), syscall.SIGUSR2)) }

func (l *line) mustUpgrade(cause func()) {
	l.t.Helper()
	if failure := l.attempt(cause); failure != "" {
		l.t.Fatal(failure)
	}
}

func (l *line) upgrade() {
	l.t.Helper()
	l.mustUpgrade(l.signalUpgrade)
}

func (s *site) wantMetric(sample string) {
	s.t.Helper()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	testkit.Eventually(s.t, func() error {
		return routertest.Fetch(s.t, client, "http://"+s.Admin+"/metrics").Says("\n" + sample + "\n")
	})
}

func refuses(addrs ...string) error {
	for _, addr := range addrs {
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			return errors.New(addr + " still takes connections")
		}
	}
	return nil
}
