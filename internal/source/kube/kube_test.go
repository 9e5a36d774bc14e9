package kube

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

// What needs an API server is tested in the parent package.

func TestBadKubeconfig(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	const head = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1', "
	for content, want := range map[string]string{
		"":                           "no cluster to watch",
		"clusters: [":                "kubeconfig is unusable",
		"{current-context: missing}": "missing",
		head + "certificate-authority: absent.crt}}]}":    "absent.crt",
		head + "certificate-authority-data: anVuaw==}}]}": "credentials are unusable",
	} {
		_, err := Connect(testkit.WriteFile(t, filepath.Join(t.TempDir(), "config"), content), &clientcmd.ConfigOverrides{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q gives %v, want one line with %q", content, err, want)
		}
	}
}

// With every Node cordoned, the routers must settle on one that stays ready.
func TestCordonedRoutersSettle(t *testing.T) {
	names := []string{"a", "b", "c"}
	pods, locators := map[string]pod{}, map[string]*locator{}
	for _, name := range names {
		pods[name], locators[name] = pod{ready: true}, &locator{Self: Self{Pod: name}}
		locators[name].receiveNode([]change{{object: &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}}}})
	}
	// The kubelet: a probe every ten seconds, three failures to become unready.
	failures, now := map[string]int{}, time.Now()
	for round := range 100 {
		now = now.Add(10 * time.Second)
		for _, l := range locators {
			l.locate(pods, now)
		}
		for name, l := range locators {
			if failures[name]++; !l.shouldYield(now) {
				failures[name] = 0
			}
			pods[name] = pod{ready: failures[name] < 3}
		}
		if round > 20 && (pods["a"].ready || pods["b"].ready || !pods["c"].ready) {
			t.Fatalf("in round %d: %v", round, pods)
		}
	}
}

type eventLog struct {
	object.Sink
	events []object.Event
}

func (l *eventLog) Apply(events ...object.Event) { l.events = append(l.events, events...) }

// Gateway API has Namespaces watched although the shard selects none.
func TestANamespaceListedLateLeavesCertificatesAlone(t *testing.T) {
	s, log := NewSource(nil, Config{}), new(eventLog)
	s.sink = log
	route := &wireRoute{routev1.Route{Spec: routev1.RouteSpec{TLS: &routev1.TLSConfig{Termination: "edge", Certificate: "c", Key: "k"}}}}
	s.receive(object.Route, []change{{table.ID{Namespace: "shop", Name: "web"}, route}})
	s.receive(object.Namespace, []change{{table.ID{Name: "shop"}, new(corev1.Namespace)}})
	if e := log.events; len(e) != 2 || e[0].Route.Spec.TLS.Key != "k" || e[1].Namespace == nil {
		t.Errorf("got %+v, want the whole Route and then the Namespace", e)
	}
}

func FuzzRouteDecoding(f *testing.F) {
	f.Add(`{"port": {"targetPort": 99999999999}}`)
	f.Add(`{"to": {"weight": 1e40}}`)
	f.Fuzz(func(t *testing.T, spec string) {
		var parsed map[string]any
		if json.Unmarshal([]byte(spec), &parsed) != nil {
			return
		}
		var r wireRoute
		if err := r.UnmarshalJSON([]byte(`{"metadata": {"name": "a"}, "spec": ` + spec + `}`)); err != nil || r.Name != "a" {
			t.Errorf("got %q, %v", r.Name, err)
		}
	})
}
