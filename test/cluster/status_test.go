package cluster

import (
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/zonerouter/zonerouter/internal/api/route/status"
	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit/apiserver"
)

func entry(router, host string, conditions ...routev1.RouteIngressCondition) routev1.RouteIngress {
	return routev1.RouteIngress{RouterName: router, Host: host, WildcardPolicy: routev1.WildcardPolicyNone, Conditions: conditions}
}

var admitted = routev1.RouteIngressCondition{Type: routev1.RouteAdmitted, Status: corev1.ConditionTrue}

// catchUp returns once a lone replica has been through all earlier work, which
// took it one write more.
func (r *replica) catchUp(marker string) {
	r.Helper()
	r.apply(routeYAML(marker, "host: "+marker+".test"))
	r.await("true", func() string { return fmt.Sprint(strings.Contains(r.statusOf(marker), "Admitted=True")) })
}

func (r *replica) wantWrites(want int64) {
	r.Helper()
	if got := r.writes.Load(); got != want {
		r.Errorf("%d writes, want %d", got, want)
	}
}

func statusKeepsTheRest(s *story) {
	s.apply(routeYAML("a, labels: {k: v}, annotations: {note: kept}, finalizers: [test.io/keep]", "host: a.test"))
	custom := routev1.RouteIngressCondition{Type: "Custom", Status: corev1.ConditionTrue}
	unservable := routev1.RouteIngressCondition{Type: routev1.RouteUnservableInFutureVersions, Status: corev1.ConditionTrue}
	s.setStatus("a", entry("z", "z.test", admitted), entry("r", "old.test", custom, unservable), entry("b", "b.test", admitted))
	before := s.route("a")

	r := s.start(func(c *setup) { c.status.Resync = 20 * time.Millisecond })
	s.awaitStatus("a", "b b.test Admitted=True; r a.test Custom=True Admitted=True; z z.test Admitted=True")
	after := s.route("a")
	if got := after.Status.Ingress; got[0].RouterName != "z" || got[1].Conditions[1].LastTransitionTime.IsZero() || got[1].WildcardPolicy != "None" {
		s.Errorf("status is %+v", got)
	}
	if !reflect.DeepEqual([]any{before.Spec, before.Labels, before.Annotations, before.Finalizers}, []any{after.Spec, after.Labels, after.Annotations, after.Finalizers}) {
		s.Errorf("the route changed from %v to %v", before, after)
	}
	r.catchUp("marker")
	r.wantWrites(2)

	s.setStatus("a")
	s.awaitStatus("a", "r a.test Admitted=True")

	r.stop()
	r = s.start()
	r.catchUp("second-marker")
	r.wantWrites(1)
}

func statusFollowsVerdicts(s *story) {
	s.apply(routeYAML("owner", "host: a.test"))
	r := s.start(func(c *setup) { c.status.Upgrade = status.UpgradeForce })
	const forced = " Admitted=True UnservableInFutureVersions=True ForceUpgradeValidationCondition"
	s.awaitStatus("owner", "r a.test"+forced)

	time.Sleep(time.Until(s.route("owner").CreationTimestamp.Add(time.Second))) // Ages are whole seconds.
	s.apply(routeYAML("heir", "host: a.test"))
	s.awaitStatus("heir", "r a.test Admitted=False HostAlreadyClaimed")
	s.delete(routeYAML("owner", ""))
	s.awaitStatus("heir", "r a.test"+forced)
	s.apply(routeYAML("heir", "host: b.test"))
	s.awaitStatus("heir", "r b.test"+forced)

	r.stop()
	r = s.start(func(c *setup) { c.status.Upgrade = status.UpgradeKeep })
	s.apply(routeYAML("heir", "host: c.test"))
	s.awaitStatus("heir", "r c.test"+forced)
	r.stop()
	s.start()
	s.awaitStatus("heir", "r c.test Admitted=True")
}

func statusWithoutTheRight(s *story) {
	s.apply(routeYAML("a", "host: a.test"), routeYAML("b", "host: b.test"), grantYAML("reader", "reader", readRules))
	s.awaitRight("reader", "/api/v1/namespaces/"+s.ns+"/services")
	r := s.start(s.as("reader"))
	r.wantServed("a; b")
	s.await("true", func() string { return fmt.Sprint(r.writes.Load() >= 3) })
	r.wantLogged(1, "the right to update routes/status")

	s.apply(grantYAML("reader", "reader", readRules+", {apiGroups: [route.openshift.io], resources: [routes/status], verbs: [update]}"))
	s.awaitStatus("a", "r a.test Admitted=True")
	s.awaitStatus("b", "r b.test Admitted=True")
}

func (s *story) applyRoutes(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint("r", i))
		s.apply(routeYAML(names[i], "host: "+names[i]+".test"))
	}
	return names
}

func twoReplicas(s *story) {
	const count = 30
	a, b := s.start(), s.start()
	for _, name := range s.applyRoutes(count) {
		s.awaitStatus(name, "r "+name+".test Admitted=True")
	}
	// Were each to try every route, there would be twice as many.
	if got := a.writes.Load() + b.writes.Load(); got > count*3/2 {
		s.Errorf("%d writes for %d routes", got, count)
	}

	leader := slices.MaxFunc([]*replica{a, b}, func(a, b *replica) int { return int(a.writes.Load() - b.writes.Load()) })
	leader.stop()
	leader.catchUp("after-the-leader")
}

func replicasDisagree(s *story) {
	const count = 20
	names := s.applyRoutes(count)
	calling := func(canonical string, resync time.Duration) *replica {
		return s.start(func(c *setup) { c.status.CanonicalHostname, c.status.Resync = canonical, resync })
	}
	awaitAll := func(canonical string) {
		for _, name := range names {
			s.awaitStatus(name, "r "+name+".test "+canonical+" Admitted=True")
		}
	}
	old := calling("old.test", time.Hour)
	awaitAll("old.test")

	// The newcomer tries again every two seconds, and the old one gives in for longer.
	updated := calling("new.test", 20*time.Second)
	old.awaitLogged("writes a different status")
	awaitAll("new.test")
	if got := old.writes.Load() + updated.writes.Load(); got > 5*count {
		s.Errorf("%d writes for %d routes", got, count)
	}

	// A new verdict is written even in a dispute.
	updated.stop()
	s.apply(routeYAML(names[0], "host: moved.test"))
	s.awaitStatus(names[0], "r moved.test old.test Admitted=True")
}

func besideStockReplicas(s *story) {
	refused := func(reason string) routev1.RouteIngressCondition {
		return routev1.RouteIngressCondition{Type: routev1.RouteAdmitted, Status: corev1.ConditionFalse, Reason: reason, Message: "in other words"}
	}
	s.apply(routeYAML("a", "host: UPPER.test"), routeWithSecret("b", "absent"))
	s.setStatus("a", entry("r", "UPPER.test", refused("InvalidHost")))
	s.setStatus("b", entry("r", "b.test", refused("ExternalCertificateSecretDeleted")))
	r := s.start()
	r.catchUp("marker")
	r.wantWrites(1)

	// Once the verdict itself changes, so does the message.
	s.apply(secretGrantYAML("absent"))
	s.await("true", func() string {
		return fmt.Sprint(strings.Contains(s.route("b").Status.Ingress[0].Conditions[0].Message, "does not exist"))
	})
}

func clearStatus(s *story) {
	names := s.applyRoutes(3)
	s.setStatus(names[0], entry("stays", "a.test", admitted), entry("leaves", "a.test", admitted))
	s.setStatus(names[1], entry("leaves", "b.test", admitted))
	// An edit makes the first write conflict, and an aggregated API loses the second.
	var writes atomic.Int64
	config := s.api.Config(apiserver.Router)
	interceptWrites(config, func() (lost bool) {
		if writes.Add(1) == 1 {
			s.apply(routeYAML(names[0], "host: edited.test"))
		}
		return writes.Load() == 2
	})
	client, err := kube.NewClient(config)
	s.must(err)
	defer client.Close()
	run := func(dryRun bool, want ...string) {
		s.Helper()
		var got []string
		options := status.ClearOptions{Name: "leaves", Namespace: s.ns, DryRun: dryRun}
		s.must(status.Clear(s.Context(), client, options, func(id table.ID) { got = append(got, id.Name) }))
		if !slices.Equal(got, want) {
			s.Errorf("cleared %q, want %q", got, want)
		}
	}
	run(true, names[:2]...)
	s.awaitStatus(names[1], "leaves b.test Admitted=True")
	run(false, names[:2]...)
	s.awaitStatus(names[0], "stays a.test Admitted=True")
	s.awaitStatus(names[1], "")
	run(false)
}

func clearBesideARouter(s *story) {
	names := s.applyRoutes(5)
	r := s.start()
	r.catchUp("z-marker")
	before := r.writes.Load()
	err := status.Clear(s.Context(), s.client(apiserver.Router), status.ClearOptions{Name: "r", Namespace: s.ns}, func(id table.ID) {
		s.Errorf("%s is said to be cleared", id)
	})
	if want := `"r" has written its entry again on ` + s.ns + "/" + names[0]; !strings.Contains(fmt.Sprint(err), want) {
		s.Errorf("got %v, want %s", err, want)
	}
	r.wantWrites(before + 1)
}

// writeInterceptor answers some writes as an aggregated API server does while it starts.
type writeInterceptor struct {
	next http.RoundTripper
	lose func() bool
}

func interceptWrites(config *rest.Config, lose func() bool) {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return writeInterceptor{next, lose} })
}

func (w writeInterceptor) WrappedRoundTripper() http.RoundTripper { return w.next }

func (w writeInterceptor) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != "PUT" || !w.lose() {
		return w.next.RoundTrip(request)
	}
	return &http.Response{
		StatusCode: http.StatusNotFound, Header: http.Header{"Content-Type": {"text/plain"}},
		Body: io.NopCloser(strings.NewReader("404 page not found\n")), Request: request,
	}, nil
}

func bare404(s *story) {
	s.apply(routeYAML("a", "host: a.test"))
	var writes atomic.Int64
	r := s.start(func(c *setup) { interceptWrites(c.rest, func() bool { return writes.Add(1) == 1 }) })
	s.awaitStatus("a", "r a.test Admitted=True")
	r.wantWrites(2)
	r.wantLogged(0, "cannot write")
}

func statusWithdrawn(s *story) {
	s.apply(routeYAML("leaves, labels: {shard: a}", "host: a.test"), routeYAML("stays, labels: {shard: a}", "host: b.test"))
	s.setStatus("leaves", entry("other", "a.test", admitted))
	for range 2 {
		s.start(func(c *setup) { c.shard(s, shard.Selectors{Namespace: s.ns, RouteLabels: "shard=a"}) })
	}
	const both = "other a.test Admitted=True; r a.test Admitted=True"
	s.awaitStatus("leaves", both)
	s.apply(routeYAML("leaves, labels: {shard: b}", "host: a.test"))
	s.awaitStatus("leaves", "other a.test Admitted=True")
	s.awaitStatus("stays", "r b.test Admitted=True")
	s.apply(routeYAML("leaves, labels: {shard: a}", "host: a.test"))
	s.awaitStatus("leaves", both)
}

// The selector has changed while no replica ran.
func statusSwept(s *story) {
	s.apply(routeYAML("a-namesakes", "host: a.test"), routeYAML("b-stays, labels: {shard: a}", "host: b.test"),
		routeYAML("c-left", "host: c.test"), routeYAML("d-left", "host: d.test"))
	namesake := entry("r", "a.test", admitted)
	namesake.RouterCanonicalHostname = "elsewhere.test"
	s.setStatus("a-namesakes", namesake)
	for _, name := range []string{"b-stays", "c-left", "d-left"} {
		s.setStatus(name, entry("r", name[:1]+".test", admitted))
	}
	r := s.start(func(c *setup) {
		c.shard(s, shard.Selectors{Namespace: s.ns, RouteLabels: "shard=a"})
		c.status.Resync = time.Second
	})
	s.awaitStatus("c-left", "")
	s.awaitStatus("d-left", "")
	s.awaitStatus("a-namesakes", "r a.test elsewhere.test Admitted=True")
	s.awaitStatus("b-stays", "r b.test Admitted=True")
	r.wantWrites(2)
}
