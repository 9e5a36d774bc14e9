//go:build e2e

// Package ingress tests Ingresses against a real API server, and against real nginx.
package ingress

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	. "github.com/zonerouter/zonerouter/internal/testkit/ingresstest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// home is the namespace of the account for which the API server has a token.
const home, balancer = "openshift-ingress", "192.0.2.7"

// cluster has no Route CRD at first, and a router with the rights that the chart gives.
type cluster struct {
	*testing.T
	Client
	api    *apiserver.Server
	router *testkit.Router
	ca     *testpki.Cert
}

func TestIngressesInACluster(t *testing.T) {
	testkit.InNamespace(t, func() {
		c := cluster{T: t, api: apiserver.Start(t, func(o *apiserver.Options) { o.Bare = true }), ca: testpki.NewCA("sites")}
		testkit.Run(t, "helm", "install", "zonerouter", filepath.Join(testkit.Root(t), "deploy", "chart"), "--namespace", home, "--create-namespace",
			"--kubeconfig", c.api.Kubeconfig(apiserver.Admin), "--set", "ingress.classes={nginx}")
		c.setBalancer(balancer)
		c.apply(Text("{apiVersion: v1, kind: Namespace, metadata: {name: other}}"))
		for i, name := range []string{"a", "b", "c", "d", "e", "other/x"} {
			c.apply(Service(name, c.pod(filepath.Base(name), 10+i)))
		}
		c.router = testkit.StartRouter(t, append(c.variables(), "KUBECONFIG="+c.api.Kubeconfig(apiserver.Router), "ROUTER_SERVICE_NAMESPACE="+home)...)
		c.Client = Client{T: t, HTTP: c.router.Client(t, &tls.Config{RootCAs: c.ca.Pool()})}

		for _, step := range []struct {
			name string
			run  func(cluster)
		}{
			{"conformance: paths", cluster.paths}, {"conformance: hosts", cluster.hosts}, {"conformance: default backend", cluster.defaultBackend},
			{"conformance: class", cluster.class}, {"conformance: balancing", cluster.balancing},
			{"status and Events", cluster.statusAndEvents}, {"HTTP-01", cluster.challenge}, {"check", cluster.check},
			{"Routes arrive", cluster.routesArrive}, {"the stock router's rights", cluster.stockRights},
		} {
			t.Run(step.name, func(t *testing.T) {
				inner := c
				inner.T, inner.Client.T = t, t
				step.run(inner)
			})
		}
		if log := c.router.Output(); strings.Contains(log, `"level":"error"`) || strings.Contains(log, "forbidden") {
			t.Errorf("the router lacks something:\n%s", log)
		}
		c.outage()
	}, "10.128.0.1/24")
}

func (c cluster) pod(name string, n int) netip.AddrPort {
	pod := testkit.NewPodAt(c.T, fmt.Sprintf("10.128.0.%d:8080", n))
	pod.Handler = Echo(name)
	return pod.Start().Addr
}

// variables returns those of the chart's pod that concern Ingresses.
func (c cluster) variables() (words []string) {
	var deployment struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}
	testkit.Must(c, c.api.Get("/apis/apps/v1/namespaces/"+home+"/deployments/zonerouter", &deployment))
	for _, v := range deployment.Spec.Template.Spec.Containers[0].Env {
		if strings.Contains(v.Name, "INGRESS") || v.Name == "ROUTER_SERVICE_NAME" {
			words = append(words, v.Name+"="+v.Value)
		}
	}
	return words
}

func (c cluster) setBalancer(ip string) {
	status := corev1.ServiceStatus{LoadBalancer: corev1.LoadBalancerStatus{Ingress: []corev1.LoadBalancerIngress{{IP: ip}}}}
	testkit.Must(c, c.api.Send("PATCH", "/api/v1/namespaces/"+home+"/services/zonerouter/status", map[string]corev1.ServiceStatus{"status": status}))
}

func (c cluster) apply(manifests ...fmt.Stringer) {
	c.Helper()
	c.api.MustApply(c, Join(manifests...))
}

func (c cluster) address(name string) (addresses string) {
	c.Helper()
	var in networkingv1.Ingress
	testkit.Must(c, c.api.Get("/apis/networking.k8s.io/v1/namespaces/default/ingresses/"+name, &in))
	for _, a := range in.Status.LoadBalancer.Ingress {
		addresses += a.IP + a.Hostname
	}
	return addresses
}

func (c cluster) awaitAddress(name, want string) {
	c.Helper()
	c.router.Await(func() error {
		if got := c.address(name); got != want {
			return fmt.Errorf("%s has the address %q, want %q", name, got, want)
		}
		return nil
	})
}

// publish waits for the status alone, as the conformance suite does: no request after it is tried twice.
func (c cluster) publish(name string, manifests ...fmt.Stringer) {
	c.Helper()
	c.apply(manifests...)
	c.awaitAddress(name, balancer)
}

func (c cluster) awaitEvent(name, reason, text string) {
	c.Helper()
	c.router.Await(func() error {
		var list corev1.EventList
		testkit.Must(c, c.api.Get("/api/v1/events?fieldSelector=involvedObject.kind%3DIngress,involvedObject.name%3D"+name, &list))
		if !slices.ContainsFunc(list.Items, func(e corev1.Event) bool { return e.Reason == reason && strings.Contains(e.Message, text) }) {
			return fmt.Errorf("%s has no Event %s with %q among %v", name, reason, text, list.Items)
		}
		return nil
	})
}

func (c cluster) statusAndEvents() {
	app := Ingress("app").Class("nginx").Prefix("app.test", "a")
	c.publish("app", app.Prefix("app.test/x", "absent"))
	c.awaitEvent("app", "ServiceMissing", `"absent"`)

	c.apply(app.With("auth-type", "basic", "auth-secret", "later"), Ingress("closed").Prefix("closed.test", "a").With("enable-modsecurity", "true"))
	c.awaitEvent("app", "BrokenGuard", `there is no Secret "later"`)
	c.awaitEvent("closed", "UnsupportedAnnotation", "enable-modsecurity")
	c.Get("http://app.test/").Want("503")
	if app, closed := c.address("app"), c.address("closed"); app != balancer || closed != "" {
		c.Errorf("one that has served should keep its address, and one that has not should get none; got %q and %q", app, closed)
	}
	c.apply(Text(strings.Replace(string(Users), `"users"`, `"later"`, 1)))
	c.Await("http://app.test/", "401")
	c.Get("http://app.test/", Alice).Want("200")

	c.setBalancer("192.0.2.8")
	c.awaitAddress("app", "192.0.2.8")
	c.setBalancer(balancer)
	c.awaitAddress("app", balancer)
	c.apply(app.Class("traefik"))
	c.awaitAddress("app", "")
	c.Get("http://app.test/").Want("404")
}

// challenge does what cert-manager does, for a host that has a redirect, a login and as yet no certificate.
func (c cluster) challenge() {
	c.publish("private", Users, Ingress("private").Prefix("private.test", "a").TLS("issued", "private.test").With("auth-type", "basic", "auth-secret", "users"))
	c.awaitEvent("private", "NoCertificate", `there is no Secret "issued"`)
	const place = "private.test/.well-known/acme-challenge/Zm9v-Tok_EN"
	for _, kind := range []networkingv1.PathType{networkingv1.PathTypeImplementationSpecific, networkingv1.PathTypeExact} {
		solver := Ingress("cm-acme-http-solver").Class("").Path(kind, place, "b").With("kubernetes.io/ingress.class", "nginx", "whitelist-source-range", "0.0.0.0/0,::/0")
		c.publish("cm-acme-http-solver", solver)
		c.Get("http://"+place).Want("200", "X-Pod: b")
		c.Get("http://private.test/").Want("308")
		c.api.MustDelete(c, Join(solver))
		c.Await("http://"+place, "308")
	}
	c.Get("https://private.test/").Want("failed: …")
	c.apply(Certificate("issued", c.ca.Issue("private.test")))
	c.Await("https://private.test/", "401")
	c.Get("https://private.test/", Alice).Want("200", "X-Pod: a")
}

func (c cluster) check() {
	c.apply(Text(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: other, name: settings, labels: {app.kubernetes.io/name: ingress-nginx}},
  data: {global-auth-url: "http://auth.test/", proxy-body-size: 8m, use-proxy-protocol: "true", allow-snippet-annotations: "true"}}`))
	p := testkit.Start(c, testkit.Command(c, "check", "--kubeconfig", c.api.Kubeconfig(apiserver.Admin),
		"--ingress-class", "zonerouter,nginx", "--ingress-defaults", "proxy-body-size=8m"))
	code := p.Wait()
	if n := strings.Count(p.Output(), "[NginxSetting]"); n != 2 {
		c.Errorf("%d findings are about the ConfigMap, want 2", n)
	}
	for _, want := range []string{
		"0 served with differences, 1 refused", "[UnsupportedAnnotation]\n  Ingress default/closed", `note: an Ingress of the class "traefik"`,
		"error: the ConfigMap other/settings sets global-auth-url, which is not read: give auth-url in --ingress-defaults", "see --proxy-protocol",
	} {
		if !strings.Contains(p.Output(), want) || code != 1 {
			c.Errorf("exit code %d; want 1, and %q in:\n%s", code, want, p.Output())
		}
	}
}

func route(metadata, spec string) Text {
	return Text("{apiVersion: route.openshift.io/v1, kind: Route, metadata: {" + metadata + "}, spec: {" + spec + "}}")
}

// awaitNextSecond makes the next object younger than the last, since a timestamp has no fractions.
func awaitNextSecond() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }

func (c cluster) routesArrive() {
	awaitNextSecond()
	// For stockRights. It is in force by the time that the role is.
	c.apply(Text("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: guest}, " +
		"roleRef: {kind: ClusterRole, name: stock-router}, subjects: [{kind: User, name: guest}]}"))
	testkit.Must(c, c.api.InstallRoutes())
	owner := route("namespace: other, name: owner", "host: owned.test, to: {kind: Service, name: x}")
	c.apply(route("namespace: other, name: thief", "host: private.test, path: /x, to: {kind: Service, name: x}"),
		route("namespace: default, name: copy, ownerReferences: [{apiVersion: networking.k8s.io/v1, kind: Ingress, name: private, uid: u, controller: true}]",
			"host: private.test, path: /copy, to: {kind: Service, name: b}"), owner)
	c.Await("http://owned.test/", "X-Pod: x")
	c.Get("http://private.test/copy").Want("308")
	awaitNextSecond()
	c.apply(Ingress("late").Prefix("owned.test/late", "a"))
	c.awaitEvent("late", "HostAlreadyClaimed", "another namespace")
	c.Get("http://owned.test/late").Want("X-Pod: x")
	if got := c.address("late"); got != "" {
		c.Errorf("a refused Ingress has the address %s", got)
	}
	c.api.MustDelete(c, Join(owner))
	c.awaitAddress("late", balancer)
	c.Get("http://owned.test/late").Want("X-Pod: a")
	c.Get("http://private.test/x").Want("308")
}

// stockRights runs a router that may read no Ingress, as every one installed before there were any.
func (c cluster) stockRights() {
	c.apply(route("namespace: default, name: shop", "host: shop.test, to: {kind: Service, name: a}"))
	r := testkit.StartRouter(c, "KUBECONFIG="+c.api.Kubeconfig(apiserver.Guest), "ROUTER_SERVICE_NAME=old")
	client := Client{T: c, HTTP: r.Client(c, nil)}
	client.Await("http://shop.test/", "X-Pod: a")
	client.Get("http://owned.test/late").Want("503")
	for line := range strings.Lines(r.Output()) {
		if strings.Contains(line, `"level":"error"`) || strings.Contains(strings.ToLower(line), "ingress") || strings.Contains(line, "forbidden") {
			c.Errorf("it is not quiet: %s", line)
		}
	}
}

// outage starts a router from its saved state, which must have the Ingresses' Secrets too.
func (c cluster) outage() {
	words := append(c.variables(), "KUBECONFIG="+c.api.Kubeconfig(apiserver.Router), "ROUTER_GRACEFUL_SHUTDOWN_DELAY=0", "--state-dir", filepath.Join(c.TempDir(), "state"))
	first := testkit.StartRouter(c, words...)
	first.Signal(syscall.SIGTERM)
	first.Wait()
	c.api.Halt()
	c.HTTP = testkit.StartRouter(c, words...).Client(c, &tls.Config{RootCAs: c.ca.Pool()})
	c.Get("https://private.test/").Want("401")
	c.Get("https://private.test/", Alice).Want("X-Pod: a")
}
