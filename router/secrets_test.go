package router_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestNoSecretReachesALogOrTheStatsPort(t *testing.T) {
	t.Parallel()
	ca := testpki.NewCA("test")
	own, stray := ca.Issue("shop.test"), ca.Issue("other.test")
	const password, apiKey, token, session = "sesame-word", "tenants-word", "query-word", "cookie-word"
	setKey := func(r *routev1.Route) {
		r.Spec.HTTPHeaders = &routev1.RouteHTTPHeaders{Actions: routev1.RouteHTTPHeaderActions{Request: []routev1.RouteHTTPHeader{{
			Name: "X-Api-Key", Action: routev1.RouteHTTPHeaderActionUnion{Type: routev1.Set, Set: &routev1.RouteSetHTTPHeader{Value: apiKey}},
		}}}}
	}
	accessLog := filepath.Join(t.TempDir(), "access.log")
	r := Start(t, Settings{"STATS_USERNAME=stats", "STATS_PASSWORD=" + password, "--access-log", accessLog},
		Route("shop.test").Edge().Insecure("Allow").Certificate(own).Edit(setKey).To(NewPod(t, "web")),
		Route("empty.test"),
		Route("broken.test").Edge().Certificate(own).Edit(func(r *routev1.Route) { r.Spec.TLS.Key = stray.KeyPEM }))

	credentials := []string{"Cookie: id=" + session, "Authorization: Bearer " + session}
	Fetch(t, r.Client, "http://shop.test/?t="+token, credentials...).WantText(apiKey)
	Fetch(t, r.Client, "http://empty.test/failed?t="+token, credentials...).WantStatus(http.StatusServiceUnavailable)

	seen := map[string]string{}
	testkit.Eventually(t, func() error {
		lines, err := os.ReadFile(accessLog)
		if seen["the access log"] = string(lines); strings.Count(string(lines), "\n") < 2 {
			return fmt.Errorf("the access log has %q (%w)", lines, err)
		}
		return nil
	})
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for path, proof := range map[string]string{
		"/metrics":      "shop-test",
		"/api/overview": "no_endpoint",
		"/api/routes":   "broken.test",
		"/api/route?namespace=default&name=shop-test":   "x-api-key",
		"/api/route?namespace=default&name=empty-test":  "/failed",
		"/api/route?namespace=default&name=broken-test": "does not match",
		"/api/explain?url=https://shop.test/":           "x-api-key",
		"/api/explain?url=https://broken.test/":         "does not match",
	} {
		seen[path] = Fetch(t, client, "http://stats:"+password+"@"+r.Admin+path).WantStatus(http.StatusOK).WantText(proof).Text
	}
	r.AwaitLog("does not match")
	seen["the log"] = r.Log()

	keyLine := func(c *testpki.Cert) string { return strings.Split(c.KeyPEM, "\n")[2] }
	for where, text := range seen {
		for _, secret := range []string{password, apiKey, token, session, keyLine(own), keyLine(stray)} {
			if strings.Contains(text, secret) {
				t.Errorf("%s shows %q", where, secret)
			}
		}
	}
}
