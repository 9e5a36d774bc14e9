//go:build e2e

// Package survive puts the real binary through what production will: constant
// change, rollouts, and a long run of mixed traffic and faults.
//
// Each scenario has a network namespace with a site in it: services of pods, a
// route of every kind to each, and routers. Clients never hide a failure by
// sending a request again.
package survive

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

const memoryCap = 1000 * testkit.MB

var (
	authority = testpki.NewCA("root")
	wildcard  = authority.Issue("*.apps.test")
)

// site is a source of objects, and what has been started around it.
type site struct {
	*testing.T
	source
	// network returns the first three bytes of a zone's addresses.
	network func(zone string) string
	// routerWords configure each router.
	routerWords []string
	podsStarted int
}

// source holds objects in named groups.
type source interface {
	put(name, manifests string)
	remove(name string)
}

// fromFiles runs a scenario whose routers follow a folder.
func fromFiles(t *testing.T, limit time.Duration, scenario func(*site)) {
	testkit.InNamespace(t, func() {
		dir := t.TempDir()
		run(&site{T: t, source: folder{t, dir}, network: zonelab.Network, routerWords: []string{"--manifests", dir}}, limit, scenario)
	})
}

// fromCluster runs a scenario whose routers watch an API server.
func fromCluster(t *testing.T, limit time.Duration, scenario func(*site)) {
	networks := map[string]string{"a": "10.128.1", "b": "10.128.2", "c": "10.128.3"}
	testkit.InNamespace(t, func() {
		api := apiserver.Start(t)
		run(&site{
			T: t, source: &cluster{t: t, api: api, groups: map[string]string{}}, network: func(zone string) string { return networks[zone] },
			routerWords: []string{"KUBECONFIG=" + api.Kubeconfig(apiserver.Router), "ROUTER_SERVICE_NAME=survive"},
		}, limit, scenario)
	}, "10.128.0.1/16")
}

// fromEachSource leaves the API server, which is slow to start, to the full size.
func fromEachSource(t *testing.T, limit time.Duration, scenario func(*site)) {
	t.Run("files", func(t *testing.T) { fromFiles(t, limit, scenario) })
	if testkit.Sized(false, true) {
		t.Run("cluster", func(t *testing.T) { fromCluster(t, limit, scenario) })
	}
}

func run(s *site, limit time.Duration, scenario func(*site)) {
	defer time.AfterFunc(limit, func() { panic(s.Name() + " has taken more than " + limit.String()) }).Stop()
	scenario(s)
}

// startRouter starts a router in zone a. The words are flags.
func (s *site) startRouter(flags ...string) router {
	r := testkit.LaunchRouter(s, slices.Concat(s.routerWords, []string{
		"--zone=a", "--default-certificate-path", testkit.WriteFile(s, filepath.Join(s.TempDir(), "default.pem"), wildcard.PEM()),
		"--stats-user=" + statsUser, "--stats-password=" + statsUser,
	}, flags)...)
	r.CapMemory(memoryCap)
	r.AwaitReady()
	return router{r, s.T}
}

type folder struct {
	t   *testing.T
	dir string
}

func (f folder) path(name string) string    { return filepath.Join(f.dir, name+".yaml") }
func (f folder) put(name, manifests string) { testkit.WriteFile(f.t, f.path(name), manifests) }
func (f folder) remove(name string)         { testkit.Must(f.t, os.Remove(f.path(name))) }

type cluster struct {
	t      *testing.T
	api    *apiserver.Server
	groups map[string]string
}

func (c *cluster) put(name, manifests string) {
	c.api.MustApply(c.t, manifests)
	c.groups[name] = manifests
}

func (c *cluster) remove(name string) {
	c.api.MustDelete(c.t, c.groups[name])
	delete(c.groups, name)
}
