package cluster

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"k8s.io/client-go/rest"

	routeapi "github.com/zonerouter/zonerouter/internal/api/route"
	"github.com/zonerouter/zonerouter/internal/api/route/status"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// story is one test's namespace on the shared API server.
type story struct {
	*testing.T
	api *apiserver.Server
	ns  string
}

func newStory(t *testing.T, api *apiserver.Server, namespace string) *story {
	s := &story{T: t, api: api, ns: namespace}
	s.apply(namespaceYAML(namespace, ""))
	return s
}

// expand joins manifests, and fills in $ns.
func (s *story) expand(manifests []string) string {
	return strings.ReplaceAll(strings.Join(manifests, "\n---\n"), "$ns", s.ns)
}

func (s *story) apply(manifests ...string) {
	s.Helper()
	s.api.MustApply(s, s.expand(manifests))
}

func (s *story) delete(manifests ...string) {
	s.Helper()
	s.api.MustDelete(s, s.expand(manifests))
}

func manifest(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {%s}\n%s", apiVersion, kind, metadata, rest)
}

func namespaceYAML(name, labels string) string {
	return manifest("v1", "Namespace", fmt.Sprintf("name: %s, labels: {%s}", name, labels), "")
}

// routeYAML makes a route to the service web. The name may be followed by more metadata.
func routeYAML(name, spec string) string {
	return manifest("route.openshift.io/v1", "Route", "namespace: $ns, name: "+name, "spec: {to: {kind: Service, name: web}, "+spec+"}")
}

func sliceYAML(name, service string, endpoints ...string) string {
	return manifest("discovery.k8s.io/v1", "EndpointSlice",
		fmt.Sprintf("namespace: $ns, name: %s, labels: {kubernetes.io/service-name: %s}", name, service),
		fmt.Sprintf("addressType: IPv4\nports: [{port: 8080}]\nendpoints: [%s]", strings.Join(endpoints, ", ")))
}

func secretYAML(name string, cert *testpki.Cert) string {
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	return manifest("v1", "Secret", "namespace: $ns, name: "+name,
		fmt.Sprintf("type: kubernetes.io/tls\ndata: {tls.crt: %s, tls.key: %s}", encode(cert.CertPEM), encode(cert.KeyPEM)))
}

// grantYAML gives a user some rules in the story's namespace.
func grantYAML(name, user, rules string) string {
	const rbac = "rbac.authorization.k8s.io/v1"
	metadata := "namespace: $ns, name: " + name
	return manifest(rbac, "Role", metadata, "rules: ["+rules+"]") + "\n---\n" +
		manifest(rbac, "RoleBinding", metadata, fmt.Sprintf("roleRef: {kind: Role, name: %s}\nsubjects: [{kind: User, name: %q}]", name, user))
}

func clusterWide(grant string) string {
	return strings.NewReplacer("namespace: $ns, ", "", "kind: Role", "kind: ClusterRole").Replace(grant)
}

func secretGrantYAML(name string) string {
	return grantYAML(name, string(apiserver.Router), fmt.Sprintf(`{apiGroups: [""], resources: [secrets], resourceNames: [%s], verbs: [get, list, watch]}`, name))
}

func (s *story) routePath(name string) string {
	return "/apis/route.openshift.io/v1/namespaces/" + s.ns + "/routes/" + name
}

func (s *story) route(name string) *routev1.Route {
	s.Helper()
	var route routev1.Route
	s.must(s.api.Get(s.routePath(name), &route))
	return &route
}

func (s *story) setStatus(name string, entries ...routev1.RouteIngress) {
	s.Helper()
	s.must(s.api.Send("PATCH", s.routePath(name)+"/status", map[string]map[string][]routev1.RouteIngress{"status": {"ingress": entries}}))
}

func (s *story) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// await waits until get returns want.
func (s *story) await(want string, get func() string) {
	s.Helper()
	testkit.Eventually(s, func() error {
		if got := get(); got != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

// statusOf sums up a route's entries, in the order of their routers' names.
func (s *story) statusOf(name string) string {
	var entries []string
	for _, entry := range s.route(name).Status.Ingress {
		words := []string{entry.RouterName, entry.Host, entry.RouterCanonicalHostname}
		for _, c := range entry.Conditions {
			words = append(words, string(c.Type)+"="+string(c.Status), c.Reason)
		}
		entries = append(entries, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	slices.Sort(entries)
	return strings.Join(entries, "; ")
}

func (s *story) awaitStatus(name, want string) {
	s.Helper()
	s.await(want, func() string { return s.statusOf(name) })
}

// setup is how a replica differs from the default, which has the stock rights,
// is named r, and watches the story's namespace.
type setup struct {
	rest   *rest.Config
	kube   kube.Config
	status status.Config
}

func (s *setup) shard(t testing.TB, selectors shard.Selectors) {
	var err error
	if s.kube.Admission.Shard, err = shard.Parse(selectors); err != nil {
		t.Fatal(err)
	}
}

// replica is a router's control plane, with a map in place of its proxy.
type replica struct {
	*story
	client *kube.Client
	source *kube.Source
	engine *compile.Engine
	logs   *observer.ObservedLogs
	failed chan error
	stop   func()
	// writes counts attempts to write status, and secretWatches the open watches.
	writes, secretWatches atomic.Int64

	mu        sync.Mutex
	table     map[table.ID]table.Change
	withdrawn []string
}

func (s *story) launch(changes ...func(*setup)) *replica {
	s.Helper()
	cfg := setup{rest: s.api.Config(apiserver.Router), status: status.Config{Name: "r"}}
	cfg.kube.Admission.Shard.Namespace, cfg.kube.SecretPatience = s.ns, 400*time.Millisecond
	for _, change := range changes {
		change(&cfg)
	}
	core, logs := observer.New(zap.InfoLevel)
	r := &replica{story: s, logs: logs, failed: make(chan error, 1), table: map[table.ID]table.Change{}}
	cfg.rest.Wrap(func(next http.RoundTripper) http.RoundTripper { return &counter{next, r} })
	var err error
	r.client, err = kube.NewClient(cfg.rest)
	s.must(err)

	cfg.status.Route = func(id table.ID) *routev1.Route { return r.source.Route(id) }
	cfg.status.Update, cfg.status.Log = r.client.UpdateStatus, zap.New(core)
	cfg.status.Client, cfg.status.Shard = r.client, cfg.kube.Admission.Shard
	writer := status.NewWriter(cfg.status)
	cfg.kube.Log = zap.New(core)
	r.source = kube.NewSource(r.client, cfg.kube)
	r.source.SetRouteSeen(writer.RouteSeen)
	r.engine = compile.NewEngine(compile.Config{
		APIs: []compile.API{&routeapi.API{Admission: cfg.kube.Admission}}, Shard: cfg.kube.Admission.Shard,
		Log: zap.New(core), Sources: 1, Publish: r.publish, Verdicts: writer.SetVerdicts,
	})

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.engine.Run(ctx) })
	running.Go(func() { writer.Run(ctx) })
	running.Go(func() { r.failed <- r.source.Run(ctx, r.engine) })
	r.stop = func() {
		cancel()
		running.Wait()
		r.client.Close()
	}
	s.Cleanup(func() {
		r.stop()
		if s.Failed() {
			s.Log(r.log())
		}
	})
	return r
}

func (s *story) start(changes ...func(*setup)) *replica {
	s.Helper()
	r := s.launch(changes...)
	r.awaitReady()
	return r
}

func (r *replica) awaitReady() {
	r.Helper()
	select {
	case <-r.engine.Ready():
	case err := <-r.failed:
		r.Fatal(err)
	case <-time.After(testkit.Patience):
		r.Fatal("not ready")
	}
}

func (r *replica) wantNotReady() {
	r.Helper()
	select {
	case <-r.engine.Ready():
		r.Error("ready without having seen the cluster")
	default:
	}
}

// wantFailure waits for the source to give up with a line that has each text.
func (r *replica) wantFailure(texts ...string) {
	r.Helper()
	select {
	case <-r.engine.Ready():
		r.Fatal("ready, though it should fail")
	case err := <-r.failed:
		for _, text := range texts {
			if line := fmt.Sprint(err); !strings.Contains(line, text) || strings.Contains(line, "\n") {
				r.Errorf("failed with %q, want one line with %q", line, text)
			}
		}
	case <-time.After(testkit.Patience):
		r.Fatal("still trying")
	}
}

func (r *replica) publish(changes []table.Change) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range changes {
		if r.table[c.ID] = c; c.Route == nil {
			delete(r.table, c.ID)
			r.withdrawn = append(r.withdrawn, c.ID.Name)
		}
	}
}

// served sums up the table: each route's name, certificate and addresses.
func (r *replica) served() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var routes []string
	for id, c := range r.table {
		words := []string{id.Name}
		if c.Route.Certificate() != nil {
			words = append(words, c.Route.Certificate().Names...)
		}
		for _, e := range c.Backends[0].Services[0].Endpoints {
			words = append(words, e.Addr.String())
		}
		routes = append(routes, strings.Join(words, " "))
	}
	slices.Sort(routes)
	return strings.Join(routes, "; ")
}

func (r *replica) awaitServed(want string) {
	r.Helper()
	r.await(want, r.served)
}

// wantServed does not wait.
func (r *replica) wantServed(want string) {
	r.Helper()
	if got := r.served(); got != want {
		r.Errorf("serving %q, want %q", got, want)
	}
}

func (r *replica) wantWithdrawn(names ...string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.withdrawn, names) {
		r.Errorf("withdrew %q, want %q", r.withdrawn, names)
	}
}

func (r *replica) log() string {
	var out strings.Builder
	for _, entry := range r.logs.All() {
		fmt.Fprintln(&out, entry.Message, entry.ContextMap())
	}
	return out.String()
}

func (r *replica) awaitLogged(text string) {
	r.Helper()
	r.await("true", func() string { return fmt.Sprint(strings.Contains(r.log(), text)) })
}

func (r *replica) wantLogged(times int, text string) {
	r.Helper()
	if got := strings.Count(r.log(), text); got != times {
		r.Errorf("%q was logged %d times, want %d", text, got, times)
	}
}

type counter struct {
	next http.RoundTripper
	r    *replica
}

func (c *counter) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == "PUT" {
		c.r.writes.Add(1)
	}
	response, err := c.next.RoundTrip(request)
	if err == nil && strings.HasSuffix(request.URL.Path, "/secrets") && request.URL.Query().Has("watch") {
		c.r.secretWatches.Add(1)
		context.AfterFunc(request.Context(), func() { c.r.secretWatches.Add(-1) })
	}
	return response, err
}

func (c *counter) WrappedRoundTripper() http.RoundTripper { return c.next }
