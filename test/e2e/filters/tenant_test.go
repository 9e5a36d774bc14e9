//go:build e2e

package filters

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

// route answers 201 to whoever gets past its annotation.
func route(namespace, name, annotation, value string) string {
	return fmt.Sprintf(`{apiVersion: route.openshift.io/v1, kind: Route, spec: {host: %s.test, to: {kind: Service, name: web}},
  metadata: {namespace: %s, name: %[1]s, annotations: {zonerouter.io/respond: "201", zonerouter.io/%[3]s: %[4]q}}}`, name, namespace, annotation, value)
}

// staff has one user, whose password is "secret".
func staff(namespace, user string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: staff}, stringData: {auth: "%s:$apr1$8sFt66rZ$eup.HOtZcQ/VrnApBM3rR/"}}`, namespace, user)
}

func TestATenantGetsNoMoreThanItMay(t *testing.T) {
	api := apiserver.Start(t)
	api.MustApply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}", "{apiVersion: v1, kind: Namespace, metadata: {name: bank}}")
	r := testkit.StartRouter(t, "KUBECONFIG="+api.Kubeconfig(apiserver.Router), "--access-log=-")
	client := r.Client(t, nil)
	await := func(t *testing.T, host, authorization string, status int) {
		t.Helper()
		testkit.Eventually(t, func() error {
			return routertest.Fetch(t, client, "http://"+host+".test/", "Authorization: "+authorization).HasStatus(status)
		})
	}

	t.Run("a Secret is read only by a right that was granted", func(t *testing.T) {
		alice := "Basic " + base64.StdEncoding.EncodeToString([]byte("alice:secret"))
		api.MustApply(t, staff("shop", "alice"), staff("bank", "alice"), route("shop", "shop", "basic-auth", "staff"), route("bank", "bank", "basic-auth", "staff"))
		r.AwaitOutput("may not read Secret")
		await(t, "shop", alice, 503)

		api.MustApply(t,
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: shop, name: staff},
  rules: [{apiGroups: [""], resources: [secrets], resourceNames: [staff], verbs: [get, list, watch]}]}`,
			fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: shop, name: staff},
  roleRef: {kind: Role, name: staff}, subjects: [{kind: User, name: %q}]}`, apiserver.Router))
		await(t, "shop", alice, 201)
		await(t, "shop", "none", 401)
		await(t, "bank", alice, 503)

		api.MustApply(t, route("bank", "thief", "basic-auth", "shop/staff"))
		r.AwaitOutput("expected the name of a Secret")
		await(t, "thief", alice, 503)

		api.MustApply(t, staff("shop", "bob"))
		await(t, "shop", alice, 401)
		api.MustDelete(t, staff("shop", "bob"))
		await(t, "shop", alice, 503)
		if strings.Contains(r.Output(), "8sFt66rZ") {
			t.Error("a hash is in the log")
		}
	})

	// In a cluster no endpoint may be on loopback, where this test's own server is.
	t.Run("its URLs reach no more than its endpoints", func(t *testing.T) {
		local := testkit.StartPod(t, nil)
		url := fmt.Sprintf("http://localhost:%d/", local.Addr.Port())
		encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
		token := "Bearer " + encode(`{"alg":"RS256"}`) + "." + encode("{}") + "." + encode("signature")
		api.MustApply(t,
			route("shop", "auth", "forward-auth", url),
			route("shop", "keys", "jwt", "{issuer: i, audience: a, keys: '"+url+"'}"),
			route("shop", "issuer", "jwt", "{issuer: '"+url+"', audience: a}"),
			route("shop", "mirror", "mirror", local.Addr.String()))
		await(t, "mirror", token, 201)
		r.AwaitOutput("expected one SERVICE or SERVICE:PORT")
		for _, host := range []string{"auth", "keys", "issuer"} {
			refused := regexp.MustCompile(host + `\.test.*may not reach a loopback address`)
			testkit.Eventually(t, func() error {
				if await(t, host, token, 503); !refused.MatchString(r.Output()) {
					return fmt.Errorf("the access log does not say why %s is refused", host)
				}
				return nil
			})
		}
		if n := local.Accepted.Load(); n != 0 {
			t.Errorf("the router made %d connections", n)
		}
	})
}
