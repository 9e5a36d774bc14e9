package observe_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/zonerouter/zonerouter/internal/observe/explain"
	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// setUp is one host, written for one kind of source, with any number of faults.
type setUp struct {
	name, host  string
	kind        string
	pod         *Pod
	certificate *testpki.Cert
	// fault is one of the route's own, or empty.
	fault string

	query  explain.Query
	before *explain.Report
	actual [3]error
}

func (u setUp) service() string {
	service := func(spec string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {ports: [{name: http, port: 80}]%s}}\n", u.name, spec)
	}
	switch u.fault {
	case "no service":
		return ""
	case "no pod":
		return service("")
	case "external name":
		return service(", type: ExternalName, externalName: db.test")
	}
	return service("") + sliceYAML(u.name, u.pod)
}

// write adds the set-up to the manifests, the config file's lists or the flags.
func (u setUp) write(manifests, routes, certificates *strings.Builder, flags *Settings, gatewayPort int) {
	pick := func(fault, faulty, sound string) string {
		if u.fault == fault {
			return faulty
		}
		return sound
	}
	switch u.kind {
	case "Route":
		manifests.WriteString(u.service() + routeYAML(u.name, fmt.Sprintf(
			"host: %s, to: {name: %s}, port: {targetPort: %s}, tls: {termination: %s, insecureEdgeTerminationPolicy: Allow, certificate: %q, key: %q}",
			u.host, u.name, pick("port", "htp", "http"), pick("refused", "bogus", pick("pod's TLS", "reencrypt", "edge")), u.certificate.CertPEM, u.certificate.KeyPEM)))
	case "Ingress":
		manifests.WriteString(u.service() + strings.NewReplacer(
			"port: {name: http}", pick("port", "port: {name: htp}", "port: {name: http}"), "Prefix", pick("refused", "Bogus", "Prefix"),
			"Ingress, metadata: {", `Ingress, metadata: {annotations: {nginx.ingress.kubernetes.io/ssl-redirect: "false"}, `,
		).Replace(ingressYAML(u.name, u.host, u.certificate)))
	case "HTTPRoute":
		fmt.Fprintf(manifests, `%s---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %s}, spec: {parentRefs: [{name: front, port: %d}], hostnames: [%s],
 rules: [{backendRefs: [{name: %[2]s, port: %[5]s}]}]}}
`, u.service(), u.name, map[bool]int{true: 1, false: gatewayPort}[u.fault == "refused"], u.host, pick("port", "81", "80"))
	case "config":
		fmt.Fprintf(certificates, "{name: %s, certificate: %q},", u.name, u.certificate.PEM())
		fmt.Fprintf(routes, "{host: %s, certificate: %s, http: allow, to: '%s%s'%s},", u.host, u.name, pick("pod's TLS", "https://", ""), u.pod.Addr, pick("refused", ", deny: [127.0.0.1]", ""))
	case "flag":
		*flags = append(*flags, "--route", u.host+"="+u.pod.Addr.String())
	}
}

// Before a host has had a request, the router may not know its pod. From then on it
// knows everything here, so explain must be all clear exactly when the request succeeds.
func TestExplainIsGreenExactlyWhenTheRequestSucceeds(t *testing.T) {
	t.Parallel()
	const seeds, hosts = 3, 80
	seen := map[string]int{}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { tryFaultySite(t, rand.New(rand.NewPCG(seed, 28)), hosts, seen) })
	}
	for _, outcome := range []string{
		"green Route", "green Ingress", "green HTTPRoute", "green config", "green flag",
		"no_route", "no_endpoint", "connect_failed", "pod_handshake", "pod_error", "client_handshake", "allowlist", "closed",
	} {
		if seen[outcome] == 0 {
			t.Errorf("no request was %q, of %v", outcome, seen)
		}
	}
}

func tryFaultySite(t *testing.T, random *rand.Rand, hosts int, seen map[string]int) {
	ca, gatewayPort, nobody := testpki.NewCA("ca"), testkit.FreePort(t), testkit.FreePort(t)
	well, broken, gone := NewPod(t, "well"), NewPod(t, "broken"), NewPod(t, "gone")
	broken.HandleFunc("/page", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(500) })
	gone.Stop()

	var manifests, routes, certificates strings.Builder
	fmt.Fprintf(&manifests, `{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: ours}, spec: {controllerName: zonerouter.io/gateway-controller}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: front}, spec: {gatewayClassName: ours, listeners: [{name: http, protocol: HTTP, port: %d}]}}
`, gatewayPort)
	flags, all := Settings{}, make([]setUp, hosts)
	for i := range all {
		u := setUp{name: fmt.Sprint("h", i), host: fmt.Sprintf("h%d.test", i), kind: pick(random, "Route", "Route", "Ingress", "HTTPRoute", "config", "flag")}
		u.pod = pick(random, well, well, well, well, broken, gone)
		u.fault = pick(random, "", "", "", "", "", "", "no service", "no pod", "external name", "port", "refused", "pod's TLS")
		u.certificate = pick(random, ca.Issue(u.host), ca.Issue(u.host), ca.Issue(u.host), validFor(ca, u.host, -9, -1), validFor(ca, u.host, 1, 9), ca.Issue("else.test"))
		u.write(&manifests, &routes, &certificates, &flags, gatewayPort)
		all[i] = u
	}
	config := fmt.Sprintf("{apiVersion: zonerouter.io/v1, kind: RouterConfig, certificates: [%s], routes: [%s]}", &certificates, &routes)
	s := startSite(t, "--manifests", manifests.String(), flags, Settings{"--config", testkit.WriteFile(t, t.TempDir()+"/router.yaml", config)})

	// The client verifies certificates, and dials the port of the URL.
	client := &http.Client{Timeout: testkit.Patience, Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: ca.Pool()},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
		},
	}}
	plain, secure := int(netip.MustParseAddrPort(s.HTTP).Port()), int(netip.MustParseAddrPort(s.HTTPS).Port())
	for i := range all {
		u, scheme, port := &all[i], "http", plain
		if u.kind == "HTTPRoute" {
			port = gatewayPort
		} else if random.IntN(2) == 0 {
			scheme, port = "https", secure
		}
		if random.IntN(8) == 0 {
			port = pick(random, plain, secure, gatewayPort, nobody)
		}
		u.query = explain.Query{URL: fmt.Sprintf("%s://%s:%d/page", scheme, u.host, port), Client: "127.0.0.1"}
		u.before = explainLive(t, s.Router, u.query)
	}
	var requests sync.WaitGroup // together, since the router tries a closed port for seconds
	for i := range all {
		for j := range all[i].actual {
			requests.Go(func() { all[i].actual[j] = Fetch(t, client, all[i].query.URL).HasStatus(200) })
		}
	}
	requests.Wait()

	for _, u := range all {
		q, before, actual := u.query, u.before, errors.Join(u.actual[:]...)
		about := fmt.Sprintf("%s (%s, pod %s, fault %q) gives %v", q.URL, u.kind, u.pod.Name, u.fault, actual)
		if green := !before.Fails && !before.Uncertain; before.Fails && actual == nil || green && actual != nil {
			t.Errorf("%s, but beforehand: %s", about, before.Summary)
		}
		testkit.Eventually(t, func() error { // An exchange is counted after its last byte.
			after := explainLive(t, s.Router, q)
			switch {
			case after.Fails != (actual != nil) || after.Uncertain:
				return fmt.Errorf("%s, but: %s %s", about, after.Summary, after.Notes)
			case !after.Fails:
				seen["green "+u.kind]++
			case after.Cause == "":
				seen[string(after.Outcome)]++
			default:
				seen[after.Cause]++
			}
			return nil
		})
	}
}
