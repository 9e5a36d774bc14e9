//go:build e2e

package observe_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/internal/testkit/zonelab"
)

// The router has no zones, and something of every kind is wrong with it.
func TestThePageOfARouterInTrouble(t *testing.T) {
	t.Parallel()
	well, broken := NewPod(t, "storefront-6d5f7b9c8-x2x7q"), NewPod(t, "checkout-7c9d4f6b5-k8m2p")
	broken.HandleFunc("/pay", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(500) })
	routes := []RouteSpec{
		Route("checkout.apps.example.test").Named("checkout").To(broken), Route("checkout.apps.example.test").Named("checkout-copy"),
		Route("account.apps.example.test").Named("account").Edge().Certificate(testpki.NewCA("Example CA").Issue("old.example.test")).To(well),
	}
	for i := range 30 {
		routes = append(routes, Route(fmt.Sprintf("storefront%02d.apps.example.test", i)).Named(fmt.Sprintf("storefront%02d", i)).To(well))
	}
	file := testkit.WriteFile(t, filepath.Join(t.TempDir(), "routes.yaml"), Manifests(routes...))
	r := testkit.StartRouter(t, "--manifests", file)
	client := r.Client(t, nil)
	for range 3 {
		Fetch(t, client, "http://checkout.apps.example.test/pay").WantStatus(500)
	}
	b := openBrowser(t, "http://"+r.Admin+"/")
	b.await("#routes", `default/account.*CertificateMismatch.*default/checkout.*PodFailing\s+0 of 1.*HostAlreadyClaimed`)
	b.want(`document.querySelector("#map").checkVisibility() || document.querySelector("#tiles").innerText.includes("zone")`, "false")

	testkit.WriteFile(t, file, strings.Replace(Manifests(routes...), `"edge"`, `"bogus"`, 1))
	b.await("#state", "^The last good version is serving$")
	b.await("#input", `routes.yaml:\d+ Route default/account is refused: spec.tls.termination`)
	b.inspect("trouble")

	keepRowsUnderTheFocus(b, client)
	keepStateInTheAddress(b, r, broken)

	b.evaluate("scrollTo(0, document.body.scrollHeight)")
	b.expectFailedLoads()
	r.Signal(syscall.SIGKILL)
	b.await("#banner", `^No answer from the router\. What you see is \d+ s old`)
	b.await("#state", "^$")
	b.want(`scrollY > 0 && document.querySelector("#banner").getBoundingClientRect().top >= 0`, "true")
	b.inspect("lost")
}

func keepRowsUnderTheFocus(b *browser, client *http.Client) {
	busyUntil := func(selector, pattern string) {
		testkit.Eventually(b.t, func() error {
			Fetch(b.t, client, "http://storefront07.apps.example.test/").WantStatus(200)
			return b.shows(selector, pattern)
		})
	}
	b.focus("#routes a")
	busyUntil("#routes tbody", `^default/account.*storefront07\S+\s+plain\s+Admitted\s+1 of 1\s+[1-9]`)
	b.await(":focus", "^default/account$")
	b.evaluate("document.activeElement.blur()")
	busyUntil("#routes tbody", "^default/storefront07")
}

func keepStateInTheAddress(b *browser, r *testkit.Router, broken *Pod) {
	b.await("#refused", "^1$")
	b.do(chromedp.Click(`[name="refused"]`))
	b.await("#range", "^1 route, out of 33$")
	b.want("location.hash", "#/?refused=true")
	b.do(chromedp.Click(`[name="refused"]`))

	b.focus(`[name="q"]`)
	b.press("apps.example")
	b.await("#range", "^1–25 of 33")
	b.focus(`#routes a[href$="storefront20"]`)
	place := b.evaluate("scrollY")
	b.press(kb.Enter)
	b.await("#route", "default/storefront20")
	b.evaluate("history.back()")
	b.await(":focus", "^default/storefront20$")
	b.want(`[scrollY > 0, scrollY, location.hash]`, "true,"+place+",#/?q=apps.example")

	b.focus(`[name="header"]`)
	b.press("Cookie: a=sesame")
	b.focus(`[name="url"]`)
	b.press("https://account.apps.example.test/" + kb.Enter)
	b.await("#explanation .bad", "Clients refuse the TLS handshake")
	b.want(`location.hash`, "#/?q=apps.example&url=https%3A%2F%2Faccount.apps.example.test%2F")

	// Somebody else opens such an address.
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate("http://"+r.Admin+"/#/?q="+broken.Addr.String()+"&url=checkout.apps.example.test"))
	b.await("#range", "^1 route")
	b.await("#explanation .bad", "expect a failure: the pod "+broken.Name)
	b.inspect("trouble-explain")
	for name, text := range map[string]string{
		"checkout": "Admitted, but failing.*PodFailing.*failing.*pod_error", "account": "last good version.*old.example.test.*CN=Example CA.*expires",
	} {
		b.evaluate(`location.hash = "#/route?namespace=default&name=` + name + `"`)
		b.await("#route", text)
		b.inspect("trouble-" + name)
	}
	b.evaluate(`location.hash = "#/"`)
	b.await("#range", "^1–25 of 33")
}

func TestThePageWithAClustersTokenAndABrokenWatch(t *testing.T) {
	t.Parallel()
	api := apiserver.Start(t)
	api.MustApply(t, `{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: shop, namespace: default}, spec: {host: shop.test, to: {kind: Service, name: shop}}}`)
	r := testkit.StartRouter(t, "KUBECONFIG="+api.Kubeconfig(apiserver.Router))
	b := openBrowser(t, "about:blank")
	b.expectFailedLoads()
	b.sendToken(api.Token(apiserver.Admin))
	b.do(chromedp.Navigate("http://" + r.Admin + "/"))
	b.await("#routes", "default/shop.*ServiceMissing")
	b.await("#state", "^Ready$")

	b.sendToken(api.Token(apiserver.Guest))
	b.await("#banner", "^The router no longer accepts your password or token")
	b.sendToken(api.Token(apiserver.Admin))
	b.await("#banner", "^$")

	api.Halt()
	b.await("#state", "^The watch of the cluster is broken$")
	b.focus(`[name="url"]`)
	b.press("shop.test" + kb.Enter)
	b.await("#explanation", `there is no Service "shop".*may be out of date`)
}

func TestThePageOfARouterThatIsCutOff(t *testing.T) {
	t.Parallel()
	testkit.InNamespace(t, func() {
		testkit.Tool(t, "nft")
		lab, err := zonelab.Start(1, 1, 1)
		testkit.Must(t, err)
		t.Cleanup(func() { testkit.Must(t, lab.Close()) })
		r := testkit.StartRouter(t, "ROUTER_BACKEND_CHECK_INTERVAL=200ms", "--zone", "a",
			"--route", "one.test="+lab.Pods[0].Addr+"@a,"+lab.Pods[1].Addr+"@b", "--route", "two.test="+lab.Pods[2].Addr+"@c,"+lab.Pods[1].Addr+"@b")
		b := openBrowser(t, "http://"+r.Admin+"/")
		b.await(zone("c", ".pods"), "1 pod up")
		for _, zone := range []string{"a", "b", "c"} {
			testkit.Must(t, lab.Break(zone, zonelab.Silent))
		}
		b.await("#state", `^Traffic fails: no pod is up\s+Cut off from most pods$`)
		b.await("#routes", `PodFailing.*0 of 2`)
		b.inspect("cut-off")
		testkit.Must(t, lab.Mend())
		b.await("#state", "^Ready$")
	})
}
