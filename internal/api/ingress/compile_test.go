package ingress

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/zonerouter/zonerouter/internal/api/ingress/nginx"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit/ingresstest"
)

func eventOf(spec ingresstest.Spec) (e object.Event) {
	spec.Edit(func(in *networkingv1.Ingress) {
		e = object.Event{Key: object.Key{Kind: Kind, Namespace: in.Namespace, Name: in.Name}, Object: in}
	})
	return e
}

func classEvent(name, controller string, isDefault bool) object.Event {
	c := &networkingv1.IngressClass{Spec: networkingv1.IngressClassSpec{Controller: controller}}
	c.Name, c.Annotations = name, map[string]string{networkingv1.AnnotationIsDefaultIngressClass: fmt.Sprint(isDefault)}
	return object.Event{Key: object.Key{Kind: classKind, Name: name}, Object: c}
}

func newCompiler(cfg Config) (*compile.Compiler, *API) {
	cfg.Classes = append(cfg.Classes, OwnClass)
	api := New(cfg)
	return compile.New(compile.Config{APIs: []compile.API{api}, ShareHosts: cfg.Admission.ShareHosts}), api
}

func TestIngressesWithoutAClass(t *testing.T) {
	ours, theirs := classEvent("edge", Controller, true), classEvent("nginx", "k8s.io/ingress-nginx", true)
	for name, c := range map[string]struct {
		cfg     Config
		classes []object.Event
		served  bool
	}{
		"no class":               {},
		"asked for":              {Config{Classless: true}, nil, true},
		"our default":            {Config{}, []object.Event{ours}, true},
		"another's default":      {Config{}, []object.Event{theirs}, false},
		"a default taken over":   {Config{Classes: []string{"nginx"}}, []object.Event{theirs}, true},
		"OpenShift converts it":  {Config{}, []object.Event{ours, classEvent("openshift-default", converter, false)}, false},
		"our name, but not ours": {Config{}, []object.Event{classEvent(OwnClass, "zonerouter.io/edge", true)}, false},
	} {
		compiler, _ := newCompiler(c.cfg)
		compiler.Apply(append(c.classes, eventOf(ingresstest.Ingress("a").Class("").Default("a")))...)
		if _, updates := compiler.Flush(); (len(updates) > 0) != c.served {
			t.Errorf("%s: want served to be %t", name, c.served)
		}
	}
}

// Replicas must agree, whatever the order in which they saw the changes.
func TestTheResultDependsOnlyOnTheObjects(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for _, share := range []bool{false, true} {
		var cfg Config
		cfg.Admission.ShareHosts = share
		compiler, api := newCompiler(cfg)
		current := map[object.Key]object.Event{}
		for step := range 500 {
			spec := ingresstest.Ingress(pick("n/", "m/")+pick("a", "b", "c", "d")).Class(pick("zonerouter", "zonerouter", "edge")).Created(2000+random.IntN(3)).
				Prefix(pick("a.test", "b.test", "*.test", "")+pick("/", "/x"), pick("a", "b")).TLS("", pick("a.test", "c.test"))
			annotation := [][]string{nil, {"use-regex", "true"}, {"canary", "true"}, {"server-snippet", "deny all;"}, {"auth-tls-secret", "ca"}, {"ssl-passthrough", "true"}}
			e := eventOf(spec.With(annotation[random.IntN(len(annotation))]...))
			if random.IntN(10) == 0 {
				e = classEvent("edge", Controller, false)
			}
			if current[e.Key] = e; random.IntN(4) == 0 {
				delete(current, e.Key)
				e = object.Event{Key: e.Key, Deleted: true}
			}
			if compiler.Apply(e); random.IntN(3) == 0 {
				continue
			}
			compiler.Flush()
			fresh, _ := newCompiler(cfg)
			for _, e := range current {
				fresh.Apply(e)
			}
			fresh.Flush()
			if !reflect.DeepEqual(compiler.Verdicts(), fresh.Verdicts()) {
				t.Fatalf("step %d: the verdicts differ from those of a new compiler", step)
			}
			for _, v := range fresh.Verdicts() {
				got, _ := compiler.Served(v.ID)
				if want, _ := fresh.Served(v.ID); !reflect.DeepEqual(got, want) {
					t.Fatalf("step %d: got %+v, want %+v", step, got, want)
				}
			}
			for host, whole := range servedHosts(compiler) {
				if !whole {
					t.Fatalf("step %d: some paths of %s have no rule, not even for the 404", step, host)
				}
			}
		}
		for key := range current {
			compiler.Apply(object.Event{Key: key, Deleted: true})
		}
		if compiler.Flush(); api.sites.Len()+api.ingresses.Len()+api.served > 0 {
			t.Errorf("left behind: %+v", api)
		}
	}
}

// unanswered is a cluster that is slow with its Secrets.
type unanswered struct{}

func (unanswered) Fetching() bool                    { return true }
func (unanswered) Fetch([]object.Want, []object.Key) {}

// Its other paths would fall to a wildcard or to a rule without a host, which may be another tenant's.
func TestAHostKeepsIts404WhileItsLastIngressWaitsForASecret(t *testing.T) {
	published := make(chan []table.Change, 1)
	engine := compile.NewEngine(compile.Config{
		APIs: []compile.API{New(Config{Classes: []string{OwnClass}})}, Fetcher: unanswered{}, Shard: shard.Shard{NamespaceLabels: labels.Everything()},
		Publish: func(changes []table.Change) { published <- changes },
	})
	routes := map[table.ID]*table.Route{}
	want := func(when string, rules int) {
		t.Helper()
		for _, c := range <-published {
			routes[c.ID] = c.Route
		}
		got := 0
		for _, route := range routes {
			for _, rule := range cmp.Or(route, new(table.Route)).Rules {
				if reflect.DeepEqual(rule, notFoundOn("a.test")) {
					got++
				}
			}
		}
		if got != rules {
			t.Errorf("%s, the host has %d rules for its 404, want %d", when, got, rules)
		}
	}
	named := func(name string, year int) ingresstest.Spec {
		return ingresstest.Ingress(name).Created(year).Prefix("a.test/"+name, "a")
	}
	gone := func(name string) object.Event { return object.Event{Key: eventOf(named(name, 0)).Key, Deleted: true} }
	waiting := func(name string, year int) object.Event { return eventOf(named(name, year).TLS(name, "a.test")) }
	home := object.Event{Key: object.Key{Kind: object.Namespace, Name: "default"}, Namespace: new(corev1.Namespace)}
	engine.Apply(home, eventOf(named("a", 2000)), eventOf(named("b", 2001)), eventOf(named("c", 2002)), eventOf(ingresstest.Ingress("other").Default("a")))
	go engine.Run(t.Context())
	want("at first", 1)
	engine.Apply(gone("a"), waiting("b", 2001), waiting("c", 2002))
	want("while all wait", 1)
	engine.Apply(object.Event{Key: object.Key{Kind: object.Secret, Namespace: "default", Name: "b"}, Deleted: true, Absent: true})
	want("after the answer", 1)
	engine.Apply(gone("b"))
	want("while the last waits", 1)
	engine.Apply(object.Event{Key: home.Key, Deleted: true})
	want("outside the shard", 0)
	engine.Apply(home)
	want("back in the shard", 1)
	engine.Apply(gone("c"))
	want("without any Ingress", 0)
}

// servedHosts says, of each host whose requests are read, whether a rule matches all its paths.
func servedHosts(c *compile.Compiler) map[string]bool {
	hosts := map[string]bool{}
	for _, v := range c.Verdicts() {
		route, _ := c.Served(v.ID)
		for _, rule := range cmp.Or(route, new(table.Route)).Rules {
			if rule.Serves == anyPort && !rule.Fallback {
				hosts[rule.Host] = hosts[rule.Host] || rule.Path == "" && rule.PathKind == table.PathSegments
			}
		}
	}
	return hosts
}

// FuzzIngress gives annotations as lines of name=value.
func FuzzIngress(f *testing.F) {
	for _, name := range nginx.Known {
		f.Add("a.test/x", name+"=true")
	}
	f.Add("*.test/(a|b)$", "rewrite-target=/$1?x=$args\nserver-alias=b.test *.\naffinity=cookie")
	f.Add("/dir/", "server-snippet=location ~ /a { return 403; }\nssl-passthrough=true\nauth-url=http://$host/")
	f.Fuzz(func(t *testing.T, place, annotations string) {
		spec := ingresstest.Ingress("a").Specific(place, "a").Default("b")
		for line := range strings.SplitSeq(annotations, "\n") {
			name, value, _ := strings.Cut(line, "=")
			spec = spec.With(name, value)
		}
		compiler, _ := newCompiler(Config{})
		compiler.Apply(eventOf(spec))
		compiler.Flush()
		id := table.ID{Kind: string(Kind), Namespace: "default", Name: "a"}
		v := compiler.Verdict(id)
		route, backends := compiler.Served(id)
		if v == nil || route == nil {
			return
		}
		for _, rule := range route.Rules {
			for _, target := range rule.Targets {
				if !v.Admitted || target.Backend >= len(backends) {
					t.Fatalf("%+v leads to pods: %+v", v, rule)
				}
			}
			for _, f := range rule.Filters {
				f.Describe()
				filter.PhaseOf(f)
			}
		}
	})
}
