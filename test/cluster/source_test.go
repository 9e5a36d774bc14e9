package cluster

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	routeapi "github.com/zonerouter/zonerouter/internal/api/route"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func lifecycle(s *story) {
	s.apply(routeYAML("a", "host: a.test"), sliceYAML("web-1", "web", "{addresses: [10.0.0.1]}"))
	r := s.start()
	r.wantServed("a 10.0.0.1:8080")
	s.awaitStatus("a", "r a.test Admitted=True")

	s.apply(sliceYAML("web-2", "web", "{addresses: [10.0.0.2]}", "{addresses: [10.0.0.3], conditions: {ready: false}}"))
	r.awaitServed("a 10.0.0.1:8080 10.0.0.2:8080")
	s.delete(sliceYAML("web-1", "web"))
	s.apply(routeYAML("b", "host: b.test"))
	r.awaitServed("a 10.0.0.2:8080; b 10.0.0.2:8080")

	s.apply(sliceYAML("web-2", "web"), manifest("v1", "Service",
		"namespace: $ns, name: web, annotations: {"+compile.IdledAnnotation+": then}", "spec: {clusterIP: 172.30.0.9, ports: [{port: 80}]}"))
	s.delete(routeYAML("a", ""))
	r.awaitServed("b 172.30.0.9:80")
	if r.source.Stale() != 0 {
		s.Error("the view counts as stale")
	}
}

func endpointsObjects(s *story) {
	s.apply(routeYAML("a", "host: a.test"), sliceYAML("web-1", "web", "{addresses: [10.0.0.1]}"),
		manifest("v1", "Endpoints", "namespace: $ns, name: web", "subsets: [{addresses: [{ip: 10.0.0.2}], ports: [{port: 81}]}]"))
	s.start(func(c *setup) { c.kube.WatchEndpoints = true }).wantServed("a 10.0.0.2:81")
}

func manyPages(s *story) {
	const count = 510
	for i := range count {
		s.apply(sliceYAML(fmt.Sprint("web-", i), "web", fmt.Sprintf("{addresses: [10.0.%d.%d]}", i/250, 1+i%250)))
	}
	s.apply(routeYAML("a", "host: a.test"))
	if got := strings.Count(s.start().served(), ":8080"); got != count {
		s.Errorf("ready with %d endpoints, want %d", got, count)
	}
}

func undecodableRoute(s *story) {
	s.apply(routeYAML("listed", "host: listed.test, port: {targetPort: 99999999999}"), sliceYAML("web", "web", "{addresses: [10.0.0.1]}"))
	r := s.start()
	s.apply(routeYAML("watched", "host: watched.test, port: {targetPort: -99999999999}"), routeYAML("good", "host: good.test"))
	r.awaitServed("good 10.0.0.1:8080; listed; watched")
	s.await("1", func() string {
		route, err := r.client.FindRoute(s.Context(), s.ns, "watched")
		s.must(err)
		return fmt.Sprint(len(route.Status.Ingress))
	})
}

func shards(s *story) {
	s.apply(namespaceYAML("$ns", "story: $ns"),
		routeYAML("both, labels: {public: a, private: a}", "subdomain: shop"), routeYAML("inner, labels: {private: a}", "host: inner.test"))
	shard := func(name string) *replica {
		return s.start(func(c *setup) {
			c.shard(s, shard.Selectors{RouteLabels: name, RouteFields: "spec.to.name=web", NamespaceLabels: "story=" + s.ns})
			c.status.Name, c.status.CanonicalHostname, c.kube.Admission.Domain = name, "router."+name+".test", name+".test"
		})
	}
	public, private := shard("public"), shard("private")
	public.wantServed("both")
	private.wantServed("both; inner")
	const both = "private shop.private.test router.private.test Admitted=True; public shop.public.test router.public.test Admitted=True"
	s.awaitStatus("both", both)
	s.awaitStatus("inner", "private inner.test router.private.test Admitted=True")

	s.apply(routeYAML("inner, labels: {public: a}", "host: inner.test"))
	public.awaitServed("both; inner")
	private.awaitServed("both")

	s.apply(namespaceYAML("$ns", "story: other"))
	public.awaitServed("")
	s.awaitStatus("both", "")
	s.apply(namespaceYAML("$ns", "story: $ns"))
	public.awaitServed("both; inner")
	s.awaitStatus("both", both)
}

func projects(s *story) {
	selectProjects := func(c *setup) {
		c.shard(s, shard.Selectors{ProjectLabels: "team=a"})
		c.kube.Resync = 50 * time.Millisecond
	}
	s.apply(clusterWide(grantYAML("projects", string(apiserver.Router), "{apiGroups: [project.openshift.io], resources: [projects], verbs: [list]}")))
	s.awaitRight(apiserver.Router, "/apis/project.openshift.io/v1/projects")
	s.launch(selectProjects).wantFailure("no API for projects.project.openshift.io", "NAMESPACE_LABELS")

	s.apply(routeYAML("a", "host: a.test"), manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: projects.project.openshift.io",
		`spec: {group: project.openshift.io, scope: Cluster, names: {kind: Project, plural: projects},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`))
	s.await("<nil>", func() string { return fmt.Sprint(s.api.Get("/apis/project.openshift.io/v1/projects", nil)) })
	r := s.start(selectProjects)
	r.wantServed("")
	project := manifest("project.openshift.io/v1", "Project", "name: $ns, labels: {team: a}", "")
	s.apply(project)
	r.awaitServed("a")
	s.delete(project)
	r.awaitServed("")
}

// awaitRight waits until a new role is in force: a GET is no longer forbidden.
func (s *story) awaitRight(user apiserver.User, path string) {
	s.Helper()
	client := s.client(user)
	s.await("false", func() string {
		return fmt.Sprint(strings.Contains(fmt.Sprint(client.Get(s.Context(), path, &struct{}{})), "forbidden"))
	})
}

func (s *story) client(user apiserver.User) *kube.Client {
	client, err := kube.NewClient(s.api.Config(user))
	s.must(err)
	s.Cleanup(client.Close)
	return client
}

var ca = testpki.NewCA("test")

func routeWithSecret(name, secret string) string {
	return routeYAML(name, fmt.Sprintf("host: %s.test, tls: {termination: edge, externalCertificate: {name: %q}}", name, secret))
}

// shareSecret creates a Secret for a host, and lets the router read it.
func (s *story) shareSecret(name, host string) {
	s.Helper()
	s.apply(secretYAML(name, ca.Issue(host)), secretGrantYAML(name))
	s.awaitRight(apiserver.Router, "/api/v1/namespaces/"+s.ns+"/secrets/"+name)
}

func externalCertificate(s *story) {
	s.shareSecret("one", "one.test")
	s.shareSecret("two", "two.test")
	s.apply(routeWithSecret("a", "one"), routeWithSecret("b", "one"), routeWithSecret("odd", "no/such,name"))
	r := s.start()
	r.wantServed("a one.test; b one.test")
	s.awaitStatus("odd", "r odd.test Admitted=False ExternalCertificateValidationFailed")
	openWatches := func() string { return fmt.Sprint(r.secretWatches.Load()) }
	s.await("1", openWatches)

	s.apply(secretYAML("one", ca.Issue("rotated.test")))
	r.awaitServed("a rotated.test; b rotated.test")
	s.apply(routeWithSecret("a", "two"), routeWithSecret("b", "two"))
	r.awaitServed("a two.test; b two.test")
	r.wantWithdrawn()
	s.await("1", openWatches)

	s.delete(routeWithSecret("b", ""), secretYAML("two", ca))
	r.awaitServed("")
	s.awaitStatus("a", "r a.test Admitted=False ExternalCertificateValidationFailed")

	mismatched := *ca.Issue("a.test")
	mismatched.KeyPEM = ca.KeyPEM
	s.apply(secretYAML("two", &mismatched))
	s.awaitStatus("a", "r a.test Admitted=False ExtendedValidationFailed")
	keyLine := strings.Split(ca.KeyPEM, "\n")[1]
	if strings.Contains(r.log()+s.route("a").String(), keyLine) {
		s.Error("the key has leaked")
	}

	s.delete(routeWithSecret("a", ""))
	s.await("0", openWatches)
}

func secretComesLate(s *story) {
	s.apply(routeWithSecret("a", "late"))
	r := s.start()
	s.awaitStatus("a", "r a.test Admitted=False ExternalCertificateValidationFailed")
	r.wantLogged(1, "may not read Secret")
	s.apply(secretGrantYAML("late"))
	r.awaitLogged("does not exist")
	s.apply(secretYAML("late", ca.Issue("a.test")))
	r.awaitServed("a a.test")
	s.awaitStatus("a", "r a.test Admitted=True")
	r.wantLogged(1, "may not read Secret")
}

func secretRightRevoked(s *story) {
	s.shareSecret("tls", "a.test")
	s.apply(routeWithSecret("a", "tls"))
	link := newLink(s)
	r := s.start(link.route)
	s.delete(secretGrantYAML("tls"))
	// Rights are checked when a watch is renewed.
	s.await("", func() string {
		link.hangUp()
		time.Sleep(time.Second)
		return r.served()
	})
	s.apply(secretGrantYAML("tls"))
	r.awaitServed("a a.test")
}

func snapshot(s *story) {
	s.shareSecret("open", "a.test")
	s.apply(routeWithSecret("a", "open"), routeWithSecret("b", "locked"), routeYAML("c, labels: {skip: a}", "host: c.test"))
	cfg := setup{}
	cfg.shard(s, shard.Selectors{RouteLabels: "!skip", NamespaceLabels: "kubernetes.io/metadata.name=" + s.ns})
	events, err := s.client(apiserver.Router).Snapshot(s.Context(), cfg.kube)
	s.must(err)
	c := compile.New(compile.Config{APIs: []compile.API{&routeapi.API{Admission: cfg.kube.Admission}}, Shard: cfg.kube.Admission.Shard})
	c.Apply(events...)
	c.Flush()
	if v := c.Verdicts(); len(v) != 2 || !v[0].Admitted || !strings.Contains(v[1].Message, "may not read") {
		s.Errorf("verdicts are %+v", v)
	}

	for name, want := range map[string]bool{"open": true, "locked": false} {
		if got, err := s.client(apiserver.Admin).MayReadSecret(s.Context(), "openshift-ingress", "router", s.ns, name); got != want || err != nil {
			s.Errorf("may read %s: %v, %v", name, got, err)
		}
	}
}

func routerPod(name, zone string, ready bool) string {
	return fmt.Sprintf("{addresses: [10.0.0.1], zone: %s, conditions: {ready: %t}, targetRef: {kind: Pod, name: %s}}", zone, ready, name)
}

func locality(s *story) {
	me := routerPod("me", "a", false)
	s.apply(sliceYAML("all-v4", "routers", me, routerPod("r2", "b", true), routerPod("r3", "b", false)),
		sliceYAML("all-v6", "routers", me, routerPod("r2", "b", true)),
		sliceYAML("one-zone", "a-routers", me),
		sliceYAML("strangers", "others", routerPod("s1", "c", true), routerPod("s2", "c", true), routerPod("s3", "c", true), routerPod("s4", "c", true)))
	var located atomic.Value
	s.start(func(c *setup) {
		c.shard(s, shard.Selectors{Namespace: "default"})
		c.kube.Self = kube.Self{Namespace: s.ns, Pod: "me", Located: func(zone string, all []string) { located.Store(fmt.Sprint(zone, all)) }}
	})
	if got := located.Load(); got != "a[a b]" {
		s.Errorf("ready at %v, want a[a b]", got)
	}
	s.apply(sliceYAML("all-v4", "routers", me, routerPod("r2", "b", true), routerPod("r3", "b", true)))
	s.await("a[a b b]", func() string { return located.Load().(string) })
}

func cordon(s *story) {
	node := func(cordoned bool) string {
		return manifest("v1", "Node", "name: infra-1", fmt.Sprintf("spec: {unschedulable: %t}", cordoned))
	}
	routers := func(otherReady bool) string {
		return sliceYAML("routers", "routers", routerPod("me", "a", true), routerPod("other", "b", otherReady))
	}
	s.apply(node(true), routers(true))
	r := s.start(func(c *setup) { c.kube.Self = kube.Self{Namespace: s.ns, Pod: "me", Node: "infra-1"} })
	r.awaitLogged("the right to list nodes across the cluster is missing")
	cordoned := func() string { return fmt.Sprint(r.source.Cordoned()) }
	s.await("false", cordoned)

	s.apply(clusterWide(grantYAML("nodes", string(apiserver.Router), `{apiGroups: [""], resources: [nodes], verbs: [list, watch]}`)))
	s.await("true", cordoned)
	s.apply(node(false))
	s.await("false", cordoned)
	s.apply(node(true))
	s.await("true", cordoned)
	s.apply(routers(false))
	s.await("false", cordoned)
	r.wantLogged(1, "the right to list nodes")
}

func reviews(s *story) {
	grant := clusterWide(grantYAML("scrape", string(apiserver.Guest),
		"{apiGroups: [route.openshift.io], resources: [routers/metrics], resourceNames: [mine], verbs: [get]}"))
	s.apply(grant)
	path := "/apis/route.openshift.io/v1/routers/mine/metrics"
	s.awaitRight(apiserver.Guest, path)
	client := s.client(apiserver.Router)
	mine, other := kube.NewReviewer(client, "mine"), kube.NewReviewer(client, "other")
	review := func(r *kube.Reviewer, token, subresource string) string {
		user, known, err := r.Authenticate(s.Context(), token)
		s.must(err)
		if !known {
			return "unknown"
		}
		allowed, err := r.Authorize(s.Context(), user, "get", subresource)
		s.must(err)
		return fmt.Sprint(user.Username, " ", allowed)
	}
	token := s.api.Token(apiserver.Guest)
	for _, c := range [][2]string{
		{review(mine, token, "metrics"), "guest true"},
		{review(mine, token, "debug"), "guest false"},
		{review(other, token, "metrics"), "guest false"},
		{review(mine, "", "metrics"), "system:anonymous false"},
		{review(mine, "wrong", "metrics"), "unknown"},
	} {
		if c[0] != c[1] {
			s.Errorf("got %q, want %q", c[0], c[1])
		}
	}

	s.delete(grant)
	s.await("guest false", func() string { return review(kube.NewReviewer(client, "mine"), token, "metrics") })
	if got := review(mine, token, "metrics"); got != "guest true" {
		s.Errorf("got %q, want the cached answer", got)
	}
}
