//go:build e2e

package ingress

import (
	"fmt"
	"net/netip"
	"strings"

	. "github.com/zonerouter/zonerouter/internal/testkit/ingresstest"
)

// This file has a case for each scenario of Kubernetes' ingress-controller-conformance.

// passes checks all that the suite does of a request that is served.
func (c cluster) passes(method, url, pod string) {
	c.Helper()
	_, place, _ := strings.Cut(url, "://")
	host, path, _ := strings.Cut(place, "/")
	c.Do(method, url, nil).Want("200", "X-Pod: "+pod, "Content-Length: …", "Content-Type: …", "Date: …", "Server: …",
		"> "+method+" /"+path+" HTTP/1.1", "> Host: "+host, "> User-Agent: Go-http-client/1.1")
}

func (c cluster) expect(cases ...string) {
	c.Helper()
	for _, line := range cases {
		if url, pod, served := strings.Cut(line, " "); served {
			c.passes("GET", url, pod)
		} else {
			c.Get(url).Want("404")
		}
	}
}

func (c cluster) paths() {
	c.publish("paths", Ingress("paths").
		Exact("exact/foo", "a").
		Prefix("prefix/foo", "b").Prefix("prefix/aaa/bbb", "c").Prefix("prefix/aaa", "d").
		Prefix("mixed/foo", "b").Exact("mixed/foo", "a").
		Prefix("slash/aaa/bbb/", "e").Exact("slash/foo/", "a"))
	c.expect(
		"http://exact/foo a", "http://exact/foo/", "http://exact/FOO", "http://exact/bar",
		"http://prefix/foo b", "http://prefix/foo/ b", "http://prefix/FOO", "http://prefix/aaa/bbb c", "http://prefix/aaa/bbb/ c",
		"http://prefix/aaa/bbb/ccc c", "http://prefix/aaa/ccc d", "http://prefix/aaaccc",
		"http://mixed/foo a", "http://slash/aaa/bbb e", "http://slash/aaa/bbb/ e", "http://slash/foo")
}

func (c cluster) hosts() {
	c.apply(Certificate("hosts", c.ca.Issue("foo.bar.test")))
	c.publish("hosts", Ingress("hosts").Prefix("*.foo.test", "a:80").Prefix("foo.bar.test", "b:web").TLS("hosts", "foo.bar.test"))
	// The suite's client follows redirects.
	c.Get("http://foo.bar.test/").Want("308", "Location: https://foo.bar.test")
	c.expect("https://foo.bar.test/ b", "http://sub.bar.test/", "http://bar.foo.test/ a", "http://baz.bar.foo.test/", "http://foo.test/")
}

func (c cluster) defaultBackend() {
	rest := Ingress("rest").Default("a")
	c.publish("rest", rest)
	for _, request := range []string{"GET my-host/", "GET my-host/sub-path", "POST some-host/", "PUT 127.0.0.1/resource", "DELETE some-host/resource", "PATCH my-host/resource"} {
		method, place, _ := strings.Cut(request, " ")
		c.passes(method, "http://"+place, "a")
	}
	c.api.MustDelete(c, Join(rest))
	c.Await("http://my-host/", "404")
}

func (c cluster) class() {
	c.publish("after", Ingress("foreign").Class("some-other-class").Prefix("foreign", "a"), Ingress("classless").Class("").Prefix("classless", "a"),
		Ingress("after").Prefix("after", "a"))
	c.expect("http://foreign/", "http://classless/", "http://after/ a")
	if got := c.address("foreign") + c.address("classless"); got != "" {
		c.Errorf("an Ingress of another controller has the address %s", got)
	}
}

func (c cluster) balancing() {
	var pods []netip.AddrPort
	for i := range 10 {
		pods = append(pods, c.pod(fmt.Sprint(i), 100+i))
	}
	c.publish("many", Service("many", pods...), Ingress("many").Prefix("many", "many"))
	// Slices and Ingresses come by different watches, so the last pods may follow the status.
	c.router.Await(func() error {
		if got := c.Pods(100, "http://many/"); len(got) != len(pods) {
			return fmt.Errorf("100 requests reached only %v", got)
		}
		return nil
	})
}
