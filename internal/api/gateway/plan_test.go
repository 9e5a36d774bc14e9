package gateway

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

func event(kind object.Kind, name, text string) (object.Event, error) {
	o := object.New(kind)
	err := yaml.Unmarshal([]byte(text), o)
	return object.Event{Key: object.Key{Kind: kind, Namespace: "shop", Name: name}, Object: o}, err
}

type world struct {
	*compile.Compiler
	t testing.TB
}

func newWorld(t testing.TB, cfg Config) world {
	cfg.Controller = "ours"
	w := world{compile.New(compile.Config{APIs: []compile.API{&API{Config: cfg}}}), t}
	w.Apply(object.Event{Key: object.Key{Kind: classKind, Name: "class"}, Object: &v1.GatewayClass{Spec: v1.GatewayClassSpec{ControllerName: "ours"}}})
	return w
}

func (w world) add(kind object.Kind, name, text string) []table.Change {
	w.t.Helper()
	e, err := event(kind, name, text)
	if err != nil {
		w.t.Fatal(err)
	}
	w.Apply(e)
	changes, _ := w.Flush()
	return changes
}

// gateway adds one with a listener on a port, which was created in that year.
func (w world) gateway(name string, year, port int, more string) {
	w.t.Helper()
	w.add(gatewayKind, name, fmt.Sprintf(`{metadata: {creationTimestamp: "%d-01-01T00:00:00Z"},
  spec: {gatewayClassName: class, listeners: [{name: l, protocol: HTTP, port: %d}], %s}}`, year, port, more))
}

// wantAt checks where a Gateway listens, or else the reason why it does not.
func (w world) wantAt(name, want string) {
	w.t.Helper()
	id := table.ID{Kind: string(gatewayKind), Namespace: "shop", Name: name}
	status := w.Verdict(id).Status.(*parentStatus)
	got := string(status.front.unplaced.Reason + status.faults[0].refused.Reason)
	if route, _ := w.Served(id); route != nil && route.Listeners != nil {
		got = route.Listeners[0].Address
	}
	if got != want {
		w.t.Errorf("the Gateway %s is at %q; expected %q", name, got, want)
	}
}

func TestNoGatewayTakesAnothersAddress(t *testing.T) {
	w := newWorld(t, Config{InCluster: true, Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.1/32"), netip.MustParsePrefix("10.0.0.2/32")}})
	w.gateway("first", 2020, 80, "")
	w.gateway("older", 2010, 80, "addresses: [{value: 10.0.0.1}]")
	w.gateway("outside", 2010, 80, "addresses: [{value: 10.0.0.3}]")
	w.gateway("oldest", 2000, 80, "")
	w.gateway("last", 2000, 80, "")
	for name, want := range map[string]string{
		"first": "10.0.0.1:80", "older": "AddressNotUsable", "outside": "AddressNotUsable", "oldest": "10.0.0.2:80", "last": "AddressNotAssigned",
	} {
		w.wantAt(name, want)
	}
}

func TestAGatewayKeepsTheAddressInItsStatus(t *testing.T) {
	w := newWorld(t, Config{InCluster: true, Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16")}})
	w.gateway("front", 2020, 80, "")
	w.gateway("front", 2020, 80, "}, status: {addresses: [{value: 10.0.7.7}]")
	w.wantAt("front", "10.0.7.7:80")
}

func TestNoGatewayTakesAPortThatIsTaken(t *testing.T) {
	w := newWorld(t, Config{Reserved: []routespec.ListenAddress{{Port: 80}}})
	w.gateway("own", 2000, 80, "addresses: [{value: 127.0.0.2}]")
	w.gateway("newer", 2020, 8080, "")
	w.gateway("older", 2010, 8080, "addresses: [{value: 127.0.0.2}]")
	w.gateway("beside", 2030, 8080, "addresses: [{value: 127.0.0.3}]")
	for name, want := range map[string]string{"own": "PortUnavailable", "newer": "PortUnavailable", "older": "127.0.0.2:8080", "beside": "127.0.0.3:8080"} {
		w.wantAt(name, want)
	}
}

func TestAListenerThatLosesToItsGatewaySparesItsSet(t *testing.T) {
	w := newWorld(t, Config{})
	w.gateway("front", 2020, 80, "allowedListeners: {namespaces: {from: Same}}")
	w.add(setKind, "more", `spec: {parentRef: {name: front}, listeners: [{name: raw, protocol: TCP, port: 80}, {name: shop, protocol: HTTP, port: 80, hostname: shop.test}]}`)
	faults := w.Verdict(table.ID{Kind: string(setKind), Namespace: "shop", Name: "more"}).Status.(*parentStatus).faults
	if faults[0].refused.Reason != "ProtocolConflict" || faults[1] != (listenerFaults{}) {
		t.Errorf("got %+v", faults)
	}
}

func TestAChangeReachesOnlyWhatDependsOnIt(t *testing.T) {
	w := newWorld(t, Config{})
	w.gateway("a", 2020, 81, "")
	w.gateway("b", 2020, 82, "")
	w.add(httpKind, "on-a", "spec: {parentRefs: [{name: a}]}")
	w.add(httpKind, "on-b", "spec: {parentRefs: [{name: b}]}")
	var names []string
	for _, c := range w.add(gatewayKind, "a", "spec: {gatewayClassName: class, listeners: [{name: l, protocol: HTTP, port: 81, hostname: a.test}]}") {
		names = append(names, c.ID.Name)
	}
	if !slices.Equal(names, []string{"a", "on-a"}) {
		t.Errorf("the edit of a Gateway changed %q", names)
	}
}

func TestTheLedgerGivesEachPortOnce(t *testing.T) {
	cfg := ReporterConfig{FirstPort: 100, LastPort: 103, Config: Config{Reserved: []routespec.ListenAddress{{Port: 101}}}}
	entries, now := map[string]string{}, time.Unix(1e9, 0)
	step := func(after time.Duration, want string, wantFull bool, keys ...string) {
		t.Helper()
		now = now.Add(after)
		_, err := cfg.assign(entries, keys, now)
		var got []string
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			port, _ := parseEntry(entries[key])
			got = append(got, fmt.Sprint(key, port))
		}
		if strings.Join(got, " ") != want || (err != nil) != wantFull {
			t.Fatalf("got %s and %v; expected %s", got, err, want)
		}
	}
	step(0, "a100 b102", false, "a", "b")
	step(time.Minute, "a100 b102 c103", false, "b", "c") // a may be one that this router has yet to see
	step(time.Minute, "a100 b102 c103", true, "b", "c", "d")
	step(ledgerGrace, "b102 c103 d100", false, "b", "c", "d")
}

func TestStatusKeepsWhatIsAnothersAndWhatHasNotChanged(t *testing.T) {
	then := metav1.Unix(1e9, 0)
	entry := func(controller, parent string) v1.RouteParentStatus {
		return v1.RouteParentStatus{
			ControllerName: v1.GatewayController(controller), ParentRef: v1.ParentReference{Name: v1.ObjectName(parent)},
			Conditions: []metav1.Condition{{Type: accepted, Status: metav1.ConditionTrue, LastTransitionTime: then}, {Type: "example.com/Policy"}},
		}
	}
	current := v1.RouteStatus{Parents: []v1.RouteParentStatus{entry("ours", "gone"), entry("ours", "front"), entry("theirs", "front")}}
	r := NewReporter(ReporterConfig{Config: Config{Controller: "ours"}})
	got := r.mergeRoute(&compile.Verdict{Generation: 7, Status: &routeStatus{parents: []parentOutcome{{ref: v1.ParentReference{Name: "front"}}}}}, current).Parents
	if len(got) != 2 || fmt.Sprint(got[1]) != fmt.Sprint(entry("theirs", "front")) {
		t.Fatalf("got %+v", got)
	}
	if c := got[0].Conditions; len(c) != 3 || c[0].LastTransitionTime != then || c[0].ObservedGeneration != 7 || c[1].Type != "example.com/Policy" {
		t.Errorf("got the conditions %+v", c)
	}
	if current.Parents[1].Conditions[0].ObservedGeneration != 0 {
		t.Error("the merge has modified its input")
	}
	if got := r.mergeRoute(nil, current).Parents; len(got) != 1 || got[0].ControllerName != "theirs" {
		t.Errorf("for a route that is no longer ours, got %+v", got)
	}
}

// FuzzLedger starts from an entry that somebody has edited.
func FuzzLedger(f *testing.F) {
	f.Add("100 1000000000")
	f.Add("65535 -1")
	f.Add("0 x")
	f.Fuzz(func(t *testing.T, entry string) {
		cfg, entries := ReporterConfig{FirstPort: 100, LastPort: 101}, map[string]string{"a": entry}
		_, err := cfg.assign(entries, []string{"a", "b"}, time.Unix(1e9, 0))
		a, _ := parseEntry(entries["a"])
		if b, _ := parseEntry(entries["b"]); err != nil || a == 0 || a == b || b < cfg.FirstPort || b > cfg.LastPort {
			t.Errorf("got %q and %v", entries, err)
		}
	})
}

// FuzzRoute lowers what no CRD has checked, as from a file.
func FuzzRoute(f *testing.F) {
	f.Add(`matches: [{path: {type: RegularExpression, value: "a)|(b"}, method: GET, headers: [{name: a, value: b}]}], timeouts: {request: 1s}, retry: {codes: [500]}`)
	f.Add(`filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: ""}}}, {type: CORS, cors: {allowOrigins: ["*"]}}]`)
	f.Add(`backendRefs: [{name: a, port: 80, weight: -1, filters: [{type: RequestMirror, requestMirror: {backendRef: {name: b}}}]}, {name: b}], sessionPersistence: {}`)
	f.Fuzz(func(t *testing.T, rule string) {
		e, err := event(httpKind, "route", "spec: {parentRefs: [{name: front}], rules: [{"+rule+"}]}")
		if err != nil {
			return
		}
		w := newWorld(t, Config{})
		w.gateway("front", 2020, 80, "")
		w.Apply(e)
		changes, _ := w.Flush()
		for _, c := range changes {
			for _, rule := range c.Route.Rules {
				for _, target := range rule.Targets {
					if target.Weight <= 0 || target.Backend >= len(c.Backends) {
						t.Errorf("the target %+v among %d backends", target, len(c.Backends))
					}
				}
			}
		}
	})
}
