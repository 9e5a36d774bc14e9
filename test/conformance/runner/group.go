//go:build linux

package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	groupLabel = "conformance-group"
	statsUser  = "stats"
)

var statsPassword = rand.Text()

// group is one router process and the cases that share its settings. Groups run
// side by side; on an API server, ROUTE_LABELS shows each router its own routes only.
type group struct {
	name, dir                      string
	httpPort, httpsPort, statsPort int

	options *options
	env     map[string]Text
	api     *apiServer // nil with --source files
	store   store
	scenes  []*scene

	markerMu sync.Mutex
	marker   *scene // holds the routes that show the router has caught up
	markers  int
}

func makeGroups(o *options, api *apiServer, cases []*Case) ([]*group, error) {
	var first, rest []*group
	byKey := map[string]*group{}
	for _, c := range cases {
		// Changes would disturb other cases' counters, and status is written at a
		// limited rate, so such cases only share a router within their own file.
		key, queue := fmt.Sprint(c.Env, c.Files), &rest
		if c.changesObjects() || c.readsStatus() {
			key, queue = fmt.Sprint(key, c.topic, c.changesObjects()), &first
		}
		g := byKey[key]
		if g == nil {
			var err error
			if g, err = newGroup(o, api, c, len(byKey)); err != nil {
				return nil, err
			}
			byKey[key], *queue = g, append(*queue, g)
		}
		g.scenes = append(g.scenes, newScene(g, c))
	}
	slices.SortStableFunc(rest, func(a, b *group) int { return len(b.scenes) - len(a.scenes) })
	return append(first, rest...), nil
}

func newGroup(o *options, api *apiServer, c *Case, index int) (*group, error) {
	g := &group{
		name: fmt.Sprint("router-", index), options: o, env: c.Env, api: api, store: api,
		httpPort: 10000 + index, httpsPort: 11000 + index, statsPort: 12000 + index,
	}
	g.dir = filepath.Join(o.scratch, g.name)
	g.marker = newScene(g, &Case{Name: g.name, topic: "marker"})
	if api == nil {
		g.store = &folder{dir: g.dir + "/manifests"}
	}
	files := map[string]string{
		"default.pem":     defaultCert().certPEM + defaultCert().keyPEM,
		"default/tls.crt": defaultCert().certPEM,
		"default/tls.key": defaultCert().keyPEM,
		"service-ca.pem":  authority("service").certPEM,
		"client-ca.pem":   authority("client").certPEM,
		"client-crl.pem":  clientCRL(),
		"stats/username":  statsUser,
		"stats/password":  statsPassword,
	}
	maps.Copy(files, c.Files)
	if err := os.MkdirAll(g.dir+"/manifests", 0o700); err != nil {
		return nil, err
	}
	return g, writeFiles(g.dir, files)
}

var notInherited = regexp.MustCompile(`(?i)^(ROUTER?_|ZONEROUTER_MANIFESTS|KUBECONFIG|KUBERNETES_|\w*_PROXY=)`)

func (g *group) environment() []string {
	settings := map[string]Text{
		"ROUTER_SERVICE_NAME":            Text(g.name),
		"ROUTER_SERVICE_NAMESPACE":       "openshift-ingress",
		"ROUTER_CANONICAL_HOSTNAME":      "router.apps.test",
		"ROUTER_DOMAIN":                  "apps.test",
		"ROUTER_SERVICE_HTTP_PORT":       Text(fmt.Sprint(g.httpPort)),
		"ROUTER_SERVICE_HTTPS_PORT":      Text(fmt.Sprint(g.httpsPort)),
		"STATS_PORT":                     Text(fmt.Sprint(g.statsPort)),
		"STATS_USERNAME_FILE":            "$dir/stats/username",
		"STATS_PASSWORD_FILE":            "$dir/stats/password",
		"ROUTER_METRICS_TYPE":            "haproxy",
		"DEFAULT_CERTIFICATE_PATH":       "$dir/default.pem",
		"DEFAULT_DESTINATION_CA_PATH":    "$dir/service-ca.pem",
		"RELOAD_INTERVAL":                "1s",
		"ROUTER_GRACEFUL_SHUTDOWN_DELAY": "0s",
	}
	maps.Copy(settings, g.env)
	if g.api == nil {
		settings["ZONEROUTER_MANIFESTS"] = "$dir/manifests"
	} else {
		settings["KUBECONFIG"] = Text(g.api.kubeconfig)
		settings["ROUTE_LABELS"] = Text(strings.TrimSuffix(groupLabel+"="+g.name+","+string(settings["ROUTE_LABELS"]), ","))
	}
	env := slices.DeleteFunc(os.Environ(), notInherited.MatchString)
	for name, value := range settings {
		if value != "" {
			env = append(env, name+"="+strings.ReplaceAll(string(value), "$dir", g.dir))
		}
	}
	return env
}

// createInitialObjects stores the objects of every case before any router starts.
func createInitialObjects(groups []*group) error {
	var scenes []*scene
	initial, latest := map[*scene]Objects{}, 0
	for _, g := range groups {
		for _, s := range g.scenes {
			scenes, initial[s] = append(scenes, s), expand(s, s.Objects)
			for _, r := range s.Routes {
				latest = max(latest, r.Later)
			}
		}
	}
	err := forEach(scenes, 8, func(s *scene) error { return s.applySupport(initial[s]) })
	for later := 0; later <= latest && err == nil; later++ {
		if later > 0 {
			sleepPast(time.Now())
		}
		err = forEach(scenes, 8, func(s *scene) error { return s.applyRoutes(initial[s].Routes, later) })
	}
	return cmp.Or(err, forEach(groups, 8, func(g *group) error { _, err := g.addMarker(); return err }))
}

func (g *group) run(results *report) {
	logPath := filepath.Join(g.options.logs, g.name+".log")
	router, err := startProcess(logPath, g.environment(), g.options.command...)
	if err == nil {
		defer router.stop()
		err = router.await(func() error {
			return expectOK(fmt.Sprintf("http://127.0.0.1:%d/healthz/ready", g.statsPort))
		})
	}
	if err != nil {
		err = fmt.Errorf("expected %s to become ready, got: %w", g.name, err)
	} else {
		err = g.awaitMarker("m1")
	}
	_ = forEach(g.scenes, casesAtOnce, func(s *scene) error { s.run(results, err); return nil })
}

// addMarker stores a new plain route with a new service. Once that is served, the
// router has seen what was stored before it. Sharded routers must accept shard=mine.
func (g *group) addMarker() (name string, err error) {
	g.markerMu.Lock()
	defer g.markerMu.Unlock()
	g.markers++
	name = fmt.Sprint("m", g.markers)
	labels := map[string]Text{"shard": "mine"}
	o := Objects{Routes: []Route{{Name: name, Host: new(g.markerHost(name)), Labels: labels}}}
	if g.markers == 1 {
		o.Namespaces = map[string]map[string]Text{"main": labels}
	}
	if err := g.marker.applySupport(o); err != nil {
		return "", err
	}
	return name, g.marker.applyRoutes(o.Routes, 0)
}

func (g *group) markerHost(name string) string { return name + "." + g.marker.vars["domain"] }

func (g *group) awaitMarker(name string) error {
	request := Request{URL: "http://" + g.markerHost(name) + "/"}
	if g.env["ROUTER_USE_PROXY_PROTOCOL"] == "true" {
		request.Proxy = "v1 192.0.2.10:1 192.0.2.1:80"
	}
	err := poll(time.Now().Add(settleLimit), func() error {
		return g.marker.compare(&Want{Pod: Text(name)}, g.marker.exchange(request, 1), 0)
	})
	if err != nil {
		return fmt.Errorf("%s does not serve a plain route: %w", g.name, err)
	}
	return nil
}

var plainClient = &http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func expectOK(url string) error {
	response, err := plainClient.Get(url)
	if err != nil {
		return err
	}
	response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s from %s", response.Status, url)
	}
	return nil
}
