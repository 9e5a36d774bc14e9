//go:build e2e

package survive

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// changer changes a service that is in use, and sees each change served.
type changer struct {
	*service
	router router
	client *http.Client
	made   int
}

func newChanger(v *service, r router) *changer {
	return &changer{service: v, router: r, client: newClient(v.site.T, r.Ports, 1)}
}

func (c *changer) next() {
	changes := []func(round int){c.editRoute, c.swapEndpoint, c.renewCertificate, c.addOrRemoveRoute}
	changes[c.made%len(changes)](c.made / len(changes))
	c.made++
}

// await waits for a route's answer to be as wanted. None may be a failure.
func (c *changer) await(r route, what string, wanted func(answer) bool) {
	c.router.Await(func() error {
		a, err := get(r).send(c.site.Context(), c.client)
		testkit.Must(c.site, err)
		if !wanted(a) {
			return fmt.Errorf("%s does not serve %s", r.id, what)
		}
		return nil
	})
}

func (c *changer) terminated(round int) route {
	kinds := []routeKind{edge, edgeH2C, reencrypt, reencryptH2}
	return c.routes[kinds[round%len(kinds)]]
}

func (c *changer) editRoute(round int) {
	r, hsts := c.terminated(round), fmt.Sprint("max-age=", round+1)
	r.annotations = "haproxy.router.openshift.io/hsts_header: " + hsts + ","
	c.putRoute(r)
	c.await(r, "its new header", func(a answer) bool { return a.header.Get("Strict-Transport-Security") == hsts })
}

func (c *changer) renewCertificate(round int) {
	r := c.terminated(round)
	r.certificate = authority.Issue(r.host())
	c.putRoute(r)
	c.await(r, "its new certificate", func(a answer) bool { return a.tls.PeerCertificates[0].Equal(r.certificate.X509) })
}

// swapEndpoint leaves out one pod, which keeps its streams, and brings back the last.
func (c *changer) swapEndpoint(round int) {
	out, back := (round+1)%len(c.pods), c.pods[round%len(c.pods)]
	c.list(slices.Delete(slices.Clone(c.pods), out, out+1)...)
	c.await(c.routes[plain], back.name, func(a answer) bool { return a.header.Get("X-Pod") == back.name })
}

func (c *changer) addOrRemoveRoute(round int) {
	r := route{routeKind: plain, id: fmt.Sprint("passing-", round/2), service: c.name}
	want := http.StatusOK
	if round%2 == 0 {
		c.site.put("passing", r.manifest())
	} else {
		c.site.remove("passing")
		want = http.StatusServiceUnavailable
	}
	c.router.Await(func() error {
		if a, err := get(r).send(c.site.Context(), c.client); a.status != want {
			return errors.Join(fmt.Errorf("%s does not answer %d", r.id, want), err)
		}
		return nil
	})
}
