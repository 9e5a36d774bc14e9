//go:build e2e

// Package outage tests routers, and their monitoring, while the API server is down.
package outage

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

func TestTheAPIServerGoesAndComesBack(t *testing.T) {
	testkit.InNamespace(t, func() {
		s := newScene(t, testkit.Sized(50, 10_000))
		state := t.TempDir()
		r := s.launch(s.ports, "--state-dir", state)
		prometheus := s.startPrometheus()
		r.AwaitReady()
		session := s.sessionsResumeAcrossRouters(r)
		testkit.Eventually(t, func() error { return prometheus.finds(`up == 1`) })
		r.Await(func() error {
			_, err := os.Stat(filepath.Join(state, "cluster", "objects"))
			return err
		})

		s.aBlindSuccessorIsRefused(r)

		s.api.Halt()
		testkit.Eventually(t, func() error { return prometheus.fires("ZonerouterWatchBroken") })
		if prometheus.finds(`max_over_time(ALERTS{alertname="ZonerouterDown", alertstate="firing"}[1h])`) == nil {
			t.Error("ZonerouterDown has fired for a router that is up")
		}
		s.explains("the running router", "--token", s.api.Token(apiserver.Router))
		routertest.Fetch(t, s.plain, "http://"+r.Admin+"/metrics", "Authorization: Bearer "+s.api.Token(apiserver.Admin)).WantStatus(500)

		r.Kill()
		s.explains("the state saved", "--state-dir", state, "--offline")
		testkit.Eventually(t, func() error { return prometheus.fires("ZonerouterDown") })
		began := time.Now()
		r = s.launch(s.ports, "--state-dir", state, "--update-status")
		r.Await(func() error { return s.reaches(r, s.routes-1, firstPod) })
		t.Logf("%d routes: served %s after the start, in %s", s.routes, time.Since(began).Round(time.Millisecond), r.Usage().PeakMemory)
		r.AwaitReady()
		r.AwaitOutput(`starts from its saved state, and writes no status","age"`)
		r.AwaitOutput(`"zone":"a","routers":"a,b"`)
		if !s.resumes(r, session) {
			t.Error("a session does not outlast the restart")
		}
		testkit.Eventually(t, func() error {
			return errors.Join(prometheus.finds(`up == 1 and on () zonerouter_state_in_use == 1`), prometheus.fires("ZonerouterWatchBroken"))
		})
		s.uselessStatesAreIgnored(state)
		s.upgradesMeanwhile(state)
		s.catchesUp(r)
		s.noStatusRestsOnTheState(state)
	}, firstPod+"/24")
}

func (s *scene) sessionsResumeAcrossRouters(r *testkit.Router) *tls.Config {
	other := s.launch(testkit.FreePorts(s.t), "--labels", "size=small")
	defer other.Kill()
	r.AwaitOutput("sharing ticket keys")
	other.AwaitOutput("sharing ticket keys")
	session := &tls.Config{InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	if s.resumes(other, session); !s.resumes(r, session) {
		s.t.Error("a session from one router does not resume on another")
	}
	return session
}

// aBlindSuccessorIsRefused though it could start from the saved state.
func (s *scene) aBlindSuccessorIsRefused(r *testkit.Router) {
	path := s.api.Kubeconfig(apiserver.Router)
	good, err := os.ReadFile(path)
	testkit.Must(s.t, err)
	testkit.WriteFile(s.t, path, strings.Replace(string(good), s.api.Token(apiserver.Router), "mistyped", 1))
	r.Signal(syscall.SIGUSR2)
	r.AwaitOutput(`serves on","error":"the new process cannot start: the API server at`)
	testkit.WriteFile(s.t, path, string(good))
}

func (s *scene) upgradesMeanwhile(state string) {
	r := s.launch(testkit.FreePorts(s.t), "--state-dir", state)
	defer r.Kill()
	r.AwaitReady()
	// This connection keeps the first process, and so lets Kill end both.
	routertest.Connect(s.t, r.HTTP).Get(host(1), "/").WantText(firstPod)
	r.Signal(syscall.SIGUSR2)
	r.AwaitOutput("has taken over")
	testkit.Must(s.t, s.reaches(r, 1, firstPod))
}

// noStatusRestsOnTheState has a router that sees Routes and may write to them,
// but has only saved Services.
func (s *scene) noStatusRestsOnTheState(state string) {
	const role = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: scraper},
 rules: [{apiGroups: [%s], resources: ["*"], verbs: [list, watch, update]}]}`
	s.api.MustApply(s.t, fmt.Sprintf(role, "route.openshift.io"))
	r := s.launch(testkit.FreePorts(s.t), "--state-dir", state, "--update-status", "--name=partial", "--kubeconfig", s.api.Kubeconfig(apiserver.Guest))
	r.AwaitOutput("starts from its saved state")
	r.AwaitOutput("is missing; grant it") // That takes longer than a write would.
	if s.hasStatus("partial") == nil {
		s.t.Error("status is written from the saved state")
	}
	s.api.MustApply(s.t, fmt.Sprintf(role, `"*"`))
	r.Await(func() error { return s.hasStatus("partial") })
}

func (s *scene) hasStatus(router string) error {
	var routes routev1.RouteList
	testkit.Must(s.t, s.api.Get(routePath+"?limit=100", &routes))
	for _, route := range routes.Items {
		if slices.ContainsFunc(route.Status.Ingress, func(entry routev1.RouteIngress) bool { return entry.RouterName == router }) {
			return nil
		}
	}
	return errors.New("no status is written")
}

func (s *scene) resumes(r *testkit.Router, session *tls.Config) bool {
	client := r.Client(s.t, session)
	defer client.CloseIdleConnections()
	return routertest.Fetch(s.t, client, "https://"+host(0)+"/").WantStatus(http.StatusOK).TLS.DidResume
}

func (s *scene) explains(source string, flags ...string) {
	s.t.Helper()
	cmd := testkit.Command(s.t, append([]string{"explain", "http://" + host(1) + "/"}, flags...)...)
	cmd.Env = append(s.ports.Env(), s.env...)
	p := testkit.Start(s.t, cmd)
	if code := p.Wait(); code != 0 || !strings.Contains(p.Output(), source) || !strings.Contains(p.Output(), firstPod) {
		s.t.Errorf("explain exits with %d; want an answer from %s:\n%s", code, source, p.Output())
	}
}

func (s *scene) uselessStatesAreIgnored(state string) {
	objects, err := os.ReadFile(filepath.Join(state, "cluster", "objects"))
	testkit.Must(s.t, err)
	for _, c := range []struct {
		objects    []byte
		flag, want string
	}{
		{objects[:len(objects)/2], "--state-max-age=1h", "cut short or damaged"},
		{objects, "--state-max-age=1s", "old, and --state-max-age is 1s"},
		{objects, "--labels=shard=other", "and this router serves"},
	} {
		dir := s.t.TempDir()
		testkit.WriteFile(s.t, filepath.Join(dir, "cluster", "objects"), string(c.objects))
		r := s.launch(testkit.FreePorts(s.t), "--state-dir", dir, c.flag)
		r.AwaitOutput(c.want)
		r.Await(func() error { return r.Probe("/healthz") })
		if r.Probe("/healthz/ready") == nil {
			s.t.Errorf("ready, though %s", c.want)
		}
		r.Kill()
	}
}

// catchesUp changes the cluster while the router is not looking.
func (s *scene) catchesUp(r *testkit.Router) {
	r.Signal(syscall.SIGSTOP)
	testkit.Must(s.t, s.api.Resume())
	testkit.Must(s.t, errors.Join(
		s.api.Send("DELETE", routePath+"/r1", nil), s.api.Send("DELETE", slicePath+"/r2", nil),
		s.api.Send("PUT", slicePath+"/r3", slice(3, secondPod)), s.create(s.routes),
	))
	began := time.Now()
	r.Signal(syscall.SIGCONT)
	r.AwaitOutput("caught up with the cluster")
	r.Await(func() error {
		return errors.Join(s.reaches(r, 0, firstPod), s.reaches(r, 3, secondPod), s.reaches(r, s.routes, firstPod),
			s.get(r, 1).HasStatus(503), s.get(r, 2).HasStatus(503))
	})
	s.t.Logf("caught up %s after the API server was back", time.Since(began).Round(time.Millisecond))
	r.Await(func() error { return s.hasStatus("trial") })
	routertest.Fetch(s.t, s.plain, "http://"+r.Admin+"/metrics", "Authorization: Bearer "+s.api.Token(apiserver.Admin)).
		WantText("\nzonerouter_state_in_use 0\n")
	r.Kill()
}
