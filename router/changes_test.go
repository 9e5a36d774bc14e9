package router_test

import (
	"fmt"
	"strings"
	"testing"

	routev1 "github.com/openshift/api/route/v1"

	"github.com/zonerouter/zonerouter/internal/testkit"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func TestWebSocketOutlivesChanges(t *testing.T) {
	t.Parallel()
	chat, other := NewPod(t, "chat"), NewPod(t, "other")
	a, b := Route("chat.test").To(chat), Route("other.test").To(other)
	r := Start(t, a)
	socket := r.Dial("ws://chat.test/")
	for i := range 100 {
		r.Apply(b)
		r.Apply(b.Path(fmt.Sprint("/", i)))
		r.Delete(b)
		testkit.Must(t, socket.Echo())
	}

	// Nor does an edit of its own route end it.
	r.Apply(a.Annotate("haproxy.router.openshift.io/timeout", "5m").To(other))
	r.Get("http://chat.test/").WantPod(other)
	testkit.Must(t, socket.Echo())
}

func TestEachRequestOfAConnectionFollowsTheCurrentTable(t *testing.T) {
	t.Parallel()
	blue, green := NewPod(t, "blue"), NewPod(t, "green")
	r := Start(t, Route("shop.test").To(blue))
	conn := r.Connect()
	conn.Get("shop.test", "/").WantPod(blue)

	r.Apply(Route("shop.test").To(green))
	blue.Stop()
	conn.Get("shop.test", "/").WantPod(green)
}

func TestEditsLeaveNoClaimBehind(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "pod")
	shop := Route("shop.test").To(pod)
	r := Start(t)
	for _, paths := range [][2]string{{"/a", "/b"}, {"/b", "/a"}, {"/a", "/b"}, {"/b", "/a"}} {
		r.Apply(shop.Path(paths[0]))
		r.Get("http://shop.test" + paths[0]).WantPod(pod)
		r.Get("http://shop.test" + paths[1]).WantStatus(503)
	}
	r.Delete(shop)
	r.Get("http://shop.test/b").WantStatus(503)
	r.Apply(shop.Path("/a"))
	r.Get("http://shop.test/a").WantPod(pod)

	r.Delete(shop)
	r.Apply(shop.Named("newcomer").Edit(func(r *routev1.Route) { r.Namespace = "other" }))
	r.Get("http://shop.test/b").WantPod(pod)
}

func TestAMismatchedKeyHarmsOnlyItsRoute(t *testing.T) {
	t.Parallel()
	blue, green := NewPod(t, "blue"), NewPod(t, "green")
	ca := testpki.NewCA("ca")
	broken, good := ca.Issue("a.test"), ca.Issue("b.test")
	broken.KeyPEM = good.KeyPEM
	r := Start(t, Route("c.test").To(blue))

	r.Apply(Route("a.test").Edge().Certificate(broken).To(blue))
	r.Apply(Route("b.test").Edge().Certificate(good).To(blue))
	r.Apply(Route("c.test").To(green))

	r.AwaitLog("a-test", "ExtendedValidationFailed")
	r.Get("https://a.test/").WantStatus(503)
	r.Get("https://b.test/").WantPod(blue).WantCertificate(good)
	r.Get("http://c.test/").WantPod(green)
	if strings.Contains(r.Log(), strings.Split(good.KeyPEM, "\n")[1]) {
		t.Error("the key is in the log")
	}
}

func TestTheHostTemplateBeatsAGeneratedHost(t *testing.T) {
	t.Parallel()
	pod := NewPod(t, "pod")
	hostless := Route("").Named("web").To(pod)
	Start(t, hostless, Settings{"ROUTER_DOMAIN=apps.test"}).Get("http://web-default.apps.test/").WantPod(pod)
	Start(t, hostless, Settings{"ROUTER_DOMAIN=apps.test", "ROUTER_SUBDOMAIN=${name}.own.test"}).Get("http://web.own.test/").WantPod(pod)
}
