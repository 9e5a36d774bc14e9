//go:build e2e

package acme

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/acme"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

const (
	home       = "openshift-ingress"
	asks       = `annotations: {zonerouter.io/acme: "true"}`
	secretPath = "/api/v1/namespaces/" + home + "/secrets"
)

// cluster has three routers behind a balancer, with no rights but those of their manifests.
type cluster struct {
	t       *testing.T
	api     *apiserver.Server
	ca      *pebble
	words   []string
	dirs    [3]string
	routers [3]atomic.Pointer[testkit.Router]
	// visits counts the balancer's connections to each router's HTTP port.
	visits [3]atomic.Int64
}

func TestThreeRouters(t *testing.T) {
	inNamespace(t, func() {
		c := &cluster{t: t, api: apiserver.Start(t, func(o *apiserver.Options) { o.Bare = true }), ca: startPebble(t, 90*day, false)}
		c.install()
		for _, step := range []struct {
			name string
			run  func(*testing.T)
		}{
			{"one order", c.oneOrder}, {"renewal under load", c.renewal}, {"killed in mid-order", c.killed},
			{"failures and bounds", c.failures}, {"Gateways", c.gateways}, {"no API server", c.outage},
		} {
			if !t.Run(step.name, step.run) {
				return
			}
		}
	}, "10.128.0.1/24")
}

func (c *cluster) install() {
	t := c.t
	testkit.Must(t, c.api.InstallRoutes())
	module := strings.TrimSpace(testkit.Run(t, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api"))
	for _, plural := range []string{"gatewayclasses", "gateways"} {
		crd, err := os.ReadFile(filepath.Join(module, "config/crd/standard/gateway.networking.k8s.io_"+plural+".yaml"))
		testkit.Must(t, err)
		c.api.MustApply(t, string(crd))
		testkit.Eventually(t, func() error { return c.api.Get("/apis/gateway.networking.k8s.io/v1/"+plural, nil) })
	}
	pod := testkit.NewPodAt(t, "10.128.0.1:8080")
	pod.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "pod") })
	pod.Start()
	for _, namespace := range []string{home, "a", "b", "greedy"} {
		c.api.MustApply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}",
			"{apiVersion: v1, kind: Service, metadata: {namespace: "+namespace+", name: web}, spec: {ports: [{port: 8080}]}}",
			"{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {namespace: "+namespace+", name: web, labels: {kubernetes.io/service-name: web}},"+
				" addressType: IPv4, ports: [{port: 8080}], endpoints: [{addresses: [10.128.0.1]}]}")
	}
	printed, err := testkit.Command(t, "manifests", "--image", "zonerouter.test/zonerouter:1", "--acme", "--ingress", "--gateway").Output()
	testkit.Must(t, err)
	wanted := regexp.MustCompile("(?m)^kind: ((Cluster)?Role(Binding)?|(Gateway|Ingress)Class|Secret)$")
	for document := range strings.SplitSeq(string(printed), "\n---\n") {
		if wanted.MatchString(document) {
			c.api.MustApply(t, document)
		}
	}
	c.words = slices.Concat([]string{
		"ROUTER_SERVICE_NAME=zonerouter", "ROUTER_SERVICE_NAMESPACE=" + home, "--kubeconfig", c.api.Kubeconfig(apiserver.Router),
		"--acme-new-hosts", "3", "--gateway-addresses", "127.0.9.0/24",
	}, login, c.ca.flags)
	for i := range c.dirs {
		c.dirs[i] = t.TempDir()
	}
	c.restart()
	c.balance(httpPort, func(i int) string {
		c.visits[i].Add(1)
		return c.routers[i].Load().HTTP
	})
	c.balance(httpsPort, func(i int) string { return c.routers[i].Load().HTTPS })
}

// restart kills whatever routers there are, and starts three.
func (c *cluster) restart() {
	for i := range c.routers {
		if r := c.routers[i].Load(); r != nil {
			r.Kill()
		}
	}
	for i := range c.routers {
		c.routers[i].Store(testkit.LaunchRouter(c.t, append(slices.Clip(c.words), "--state-dir", c.dirs[i])...))
	}
	for i := range c.routers {
		c.routers[i].Load().AwaitReady()
	}
}

// balance gives each connection to the next router. Pebble validates over three.
func (c *cluster) balance(port string, target func(int) string) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	testkit.Must(c.t, err)
	c.t.Cleanup(func() { listener.Close() })
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				if router, err := net.Dial("tcp", target(turn%3)); err == nil {
					go func() {
						_, _ = io.Copy(router, client) // The ends report what goes wrong.
						router.Close()
					}()
					_, _ = io.Copy(client, router)
				}
			}()
		}
	}()
}

func route(namespace, name, host, path string) string {
	return fmt.Sprintf(`{apiVersion: route.openshift.io/v1, kind: Route, metadata: {namespace: %s, name: %s, %s},
 spec: {host: %s, path: %s, to: {kind: Service, name: web}, tls: {termination: edge, insecureEdgeTerminationPolicy: Redirect}}}`, namespace, name, asks, host, path)
}

func ingress(namespace, host, path string) string {
	return fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: %s, name: %s, %s}, spec: {ingressClassName: zonerouter,
 rules: [{host: %[2]s, http: {paths: [{path: %[4]s, pathType: Prefix, backend: {service: {name: web, port: {number: 8080}}}}]}}]}}`, namespace, host, asks, path)
}

// agreed waits until all routers have one certificate for a host, which is not old.
func (c *cluster) agreed(t *testing.T, host string, old *x509.Certificate) (leaf *x509.Certificate) {
	t.Helper()
	for i := range c.routers {
		own := awaitCertificate(t, c.routers[i].Load().HTTPS, host, c.ca.roots, old)
		if leaf != nil && !own.Equal(leaf) {
			t.Errorf("the routers have different certificates for %s", host)
		}
		leaf = own
	}
	return leaf
}

func (c *cluster) oneOrder(t *testing.T) {
	c.api.MustApply(t, route("a", "shop", shop, "/"), route("a", "cart", shop, "/cart"), ingress("a", shop, "/help"),
		strings.Replace(route("b", "quiet", "quiet.example.com", "/"), `"true"`, `"false"`, 1))
	c.agreed(t, shop, nil)
	c.ca.want(t, 1, 1)
	// The holder of this host does not ask, and this route is not admitted. The later counts show that it causes no order.
	c.api.MustApply(t, route("a", "late", "quiet.example.com", "/late"))
	for i := range c.visits {
		if c.visits[i].Load() == 0 {
			t.Errorf("router %d answered no challenge", i)
		}
	}
}

// record returns a host's Secret, and what it holds.
func (c *cluster) record(host string) (secret corev1.Secret, r acme.Record) {
	var list corev1.SecretList
	testkit.Must(c.t, c.api.Get(secretPath+"?labelSelector=zonerouter.io/acme-of%3Dzonerouter", &list))
	for _, secret = range list.Items {
		if strings.HasPrefix(secret.Name, "zonerouter-acme-"+host) {
			testkit.Must(c.t, json.Unmarshal(secret.Data["record.json"], &r))
			break
		}
	}
	return secret, r
}

func (c *cluster) renewal(t *testing.T) {
	old := c.agreed(t, shop, nil)
	var load sync.WaitGroup
	var over atomic.Bool
	var requests, failures atomic.Int64
	for i := range 4 {
		client := testkit.Ports{HTTPS: secure}.Client(t, &tls.Config{RootCAs: c.ca.roots})
		client.Transport.(*http.Transport).DisableKeepAlives = i%2 == 0
		load.Go(func() {
			for ; !over.Load(); time.Sleep(time.Millisecond) {
				requests.Add(1)
				if body, err := testkit.Get(client, "https://"+shop, nil); body != "pod" && failures.Add(1) == 1 {
					t.Errorf("a request failed: %q, %v", body, err)
				}
			}
		})
	}
	defer func() {
		over.Store(true)
		load.Wait()
		t.Logf("%d of %d requests failed", failures.Load(), requests.Load())
	}()

	// Six hours pass, so it is time to ask for advice again. Renewal itself is two months off.
	testkit.Eventually(t, func() error {
		secret, r := c.record(shop)
		if r.Window[0].IsZero() || time.Until(r.RenewAt) < 50*day {
			return fmt.Errorf("renewal is at %s, by the advice %v", r.RenewAt, r.Window)
		}
		c.ca.adviseRenewal(old)
		r.Obtained, r.AskAt = r.Obtained.Add(-6*time.Hour), r.AskAt.Add(-6*time.Hour-time.Minute)
		secret.Data["record.json"], _ = json.Marshal(r)
		return c.api.Send("PUT", secretPath+"/"+secret.Name, secret)
	})
	c.agreed(t, shop, old)
	c.ca.want(t, 2, 2)
}

// killed ends all routers at two points: when a challenge is saved but the CA has not
// been told, and when the CA has signed but its answer has not arrived.
func (c *cluster) killed(t *testing.T) {
	stuck := make(chan struct{}, 100)
	var challenges atomic.Int64
	c.ca.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, pebble http.Handler) {
		reply := httptest.NewRecorder()
		switch finalizes := strings.HasPrefix(r.URL.Path, "/finalize-order/"); {
		case finalizes:
			if pebble.ServeHTTP(reply, r); reply.Code != 200 { // a nonce that pebble refuses
				w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
				w.WriteHeader(reply.Code)
				fmt.Fprint(w, reply.Body)
				return
			}
		case !strings.HasPrefix(r.URL.Path, "/chalZ/") || challenges.Add(1) > 1:
			pebble.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body) // Only then is the client's end noticed.
		stuck <- struct{}{}
		<-r.Context().Done()
	}))
	c.api.MustApply(t, route("a", "one", "one.example.com", "/"), route("b", "two", "two.example.com", "/"))
	testkit.Receive(t, stuck)
	testkit.Receive(t, stuck)
	c.ca.intercept.Store(nil)
	c.restart()
	c.agreed(t, "one.example.com", nil)
	c.agreed(t, "two.example.com", nil)
	c.ca.want(t, 4, 4)
}

func (c *cluster) awaitEvent(t *testing.T, namespace string, parts ...string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		var events corev1.EventList
		testkit.Must(t, c.api.Get("/api/v1/namespaces/"+namespace+"/events", &events))
		var text string
		for _, e := range events.Items {
			text += fmt.Sprintln(e.InvolvedObject.Kind, e.Reason, e.Message)
		}
		return lacks(text, parts...)
	})
}

func (c *cluster) failures(t *testing.T) {
	for i := range 5 {
		c.api.MustApply(t, route("greedy", fmt.Sprint("r", i), fmt.Sprintf("dark%d.example.com", i), "/"))
	}
	c.api.MustApply(t, ingress("b", "three.example.com", "/"))
	c.agreed(t, "three.example.com", nil)
	told := []string{"cannot get a certificate for dark", "the CA says", "127.0.8.1", "has used up its 3 new hosts a week"}
	c.awaitEvent(t, "greedy", append(told, "Route CertificateNotObtained")...)
	testkit.Eventually(t, func() error {
		tried := 0
		for i := range 5 {
			if _, r := c.record(fmt.Sprint("dark", i)); r.Failure.Count >= 2 {
				tried++
			}
		}
		if tried != 3 {
			return fmt.Errorf("%d hosts have failed both challenges", tried)
		}
		return nil
	})
	c.ca.want(t, 5+3*2, 5)
	for i := range c.routers {
		awaitPage(c.routers[i].Load(), "/metrics", `zonerouter_acme_hosts{state="failing"} 5`, `zonerouter_acme_hosts{state="valid"} 4`)
	}
	if report, code := check(t, append(slices.Clip(c.words), "--kubeconfig", c.api.Kubeconfig(apiserver.Admin))...); code == 0 || lacks(report, told...) != nil {
		t.Errorf("check exits with %d:\n%s", code, report)
	}
}

func gateway(namespace, address, host string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: %s, name: edge, %s},
 spec: {gatewayClassName: zonerouter, addresses: [{value: %s}], listeners: [{name: http, protocol: HTTP, port: %s},
  {name: https, protocol: HTTPS, port: %s, hostname: %s, tls: {certificateRefs: [{name: none-yet}]}}]}}`, namespace, asks, address, httpPort, httpsPort, host)
}

// gateways also has a namespace name another's host, which anybody can in a Gateway.
func (c *cluster) gateways(t *testing.T) {
	const host = "gateway.example.com"
	accounts := c.ca.count("accounts in memory")
	byOption := strings.NewReplacer(asks, "annotations: {}", "certificateRefs: [{name: none-yet}]", `options: {zonerouter.io/acme: "true"}`)
	c.api.MustApply(t, gateway("a", addressOf(host), host), byOption.Replace(gateway("b", "127.0.9.2", host)))
	awaitCertificate(t, addressOf(host)+":"+httpsPort, host, c.ca.roots, nil)
	c.awaitEvent(t, "b", "Gateway CertificateNotObtained zonerouter.io/acme cannot get a certificate for "+host)
	if _, err := presented("127.0.9.2:"+httpsPort, host, c.ca.roots); err == nil {
		t.Error("a Gateway to which the host does not lead has its certificate")
	}
	if made := c.ca.count("accounts in memory") - accounts; made != 2 {
		t.Errorf("the two namespaces have %d accounts", made)
	}
	testkit.Eventually(t, func() error {
		var g struct{ Status json.RawMessage }
		testkit.Must(t, c.api.Get("/apis/gateway.networking.k8s.io/v1/namespaces/b/gateways/edge", &g))
		return lacks(string(g.Status), "has yet to obtain its certificate")
	})
}

func (c *cluster) outage(t *testing.T) {
	before := c.agreed(t, shop, nil)
	for _, dir := range c.dirs {
		testkit.Eventually(t, func() error {
			_, err := os.Stat(filepath.Join(dir, "cluster", "confirmed.json"))
			return err
		})
	}
	c.api.Halt()
	c.restart()
	for i := range c.routers {
		if now, err := presented(c.routers[i].Load().HTTPS, shop, c.ca.roots); err != nil || !now.Equal(before) {
			t.Errorf("router %d has started without its certificate (%v)", i, err)
		}
	}
}
