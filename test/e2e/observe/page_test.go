//go:build e2e

package observe_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

// The steps share a demo and a browser, which take longer to start than to use.
func TestStatusPage(t *testing.T) {
	t.Parallel()
	d := startDemo(t)
	b := openBrowser(t, "http://"+d.Admin+"/")
	failAndRestoreAZone(b)
	loseEveryZone(b)
	followColourScheme(b)
	explainARequest(b)
	keepTextAsText(b, d)
	findOneRouteInTenThousand(b, d)
}

func zone(name, part string) string { return fmt.Sprintf(`[data-zone=%q] %s`, name, part) }

func failAndRestoreAZone(b *browser) {
	const most, aboutHalf = `^(9\d|>99|100)%$`, `^[3-6]\d%$`
	b.await("#state", "^Ready$")
	b.await(zone("a", ".figure"), most)
	b.inspect("local")

	b.do(chromedp.Click(zone("a", "button")))
	b.await(zone("a", ".figure"), "^0%$")
	b.await(zone("b", ".figure"), aboutHalf)
	b.await(zone("c", ".figure"), aboutHalf)
	b.await(zone("b", ".why"), "no local pod")
	b.await(zone("a", "p"), "lost")
	b.await("#failovers", "Zone a · 2 pods")
	b.await("#causes", "No request has failed")
	b.inspect("failover")

	// The button has kept the focus through those refreshes.
	b.await(":focus", "^Restore zone a$")
	b.press(kb.Enter)
	b.await("#failovers", "back")
	b.await(zone("a", ".why"), "stays in the zone")
}

func loseEveryZone(b *browser) {
	press := func(label string) {
		for _, name := range []string{"a", "b", "c"} {
			b.await(zone(name, "button"), label)
			b.do(chromedp.Click(zone(name, "button")))
		}
	}
	press("^Fail")
	b.await("#state", "^Traffic fails: every zone is lost$")
	b.await("#tiles", `Kept in zone\s+–`)
	b.inspect("all-lost")
	press("^Restore")
	b.await("#state", "^Ready$")
}

func followColourScheme(b *browser) {
	const background = "getComputedStyle(document.body).backgroundColor"
	b.setScheme("dark")
	dark := b.evaluate(background)
	b.setScheme("light")
	if light := b.evaluate(background); light == dark {
		b.t.Errorf("the background is %s in both schemes", dark)
	}
}

func explainARequest(b *browser) {
	b.focus(`#explain [name="url"]`)
	b.press("https://shop.localhost/cart" + kb.Enter)
	b.await("#explanation", "The route default/shop sends it.*GET /cart HTTP/1.1.*x-forwarded-proto: https.*default certificate")
	b.inspect("explain")

	b.focus("#explanation a")
	b.press(kb.Enter)
	b.await("#route", "default/shop.*Admitted.*sticky cookie.*Zone a.*Recent failures")
	b.inspect("route")
	b.press(kb.Tab + kb.Enter)
	b.await("#routes", "default/shop")
}

func keepTextAsText(b *browser, d *demo) {
	const markup = `<img/src=x/onerror=console.error(1)>`
	d.add(`{apiVersion: route.openshift.io/v1, kind: Route, spec: {host: odd.localhost, path: "/` + markup + `", to: {name: none}},
  metadata: {name: odd, annotations: {haproxy.router.openshift.io/balance: "` + markup + `"}}}
`)
	b.await("#routes", "default/odd.*"+regexp.QuoteMeta(markup))
	routertest.Connect(b.t, d.HTTP).Get("odd.localhost", "/"+markup).WantStatus(503)
	b.evaluate(`location.hash = "#/route?namespace=default&name=odd"`)
	b.await("#route", "balance.*"+regexp.QuoteMeta(markup))
	if images := b.evaluate(`document.querySelectorAll("main img").length`); images != "0" {
		b.t.Errorf("%s images were made of a route's text", images)
	}
	b.inspect("odd")
	b.evaluate(`location.hash = "#/"`)
}

func findOneRouteInTenThousand(b *browser, d *demo) {
	var routes strings.Builder
	for i := range 10000 {
		fmt.Fprintf(&routes, "---\n{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: r%04d}, spec: {to: {name: shop}}}\n", i)
	}
	d.add(routes.String())
	b.await("#range", "^1–25 of 10,003 routes$")
	b.focus("#next")
	b.press(kb.Enter)
	b.await("#range", "^26–50 of")

	b.press("/r7777")
	b.await("#range", "^1 route, out of 10,003$")
	b.await("#routes tbody", `^default/r7777\s+r7777-default.localhost\s+plain\s+Admitted\s+6 of 6`)
}
