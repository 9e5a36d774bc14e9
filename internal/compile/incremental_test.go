package compile_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/zonerouter/zonerouter/internal/api/route/admit"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestCostFollowsTheChange(t *testing.T) {
	tls := edgeWith(ca.Issue("a.test"))
	route, slice := newRoute("a", "host: a.test, "+tls), newSlice("web", "web", addresses("10.0.0.1"))
	f := compiled(t, Config{}, route, slice, newRoute("twin", "host: b.test, "+tls), newRoute("apart", "host: c.test, to: {name: other}"))
	before := f.served("a")
	if before.Certificate() != f.served("twin").Certificate() || &f.services("a")[0].Endpoints[0] != &f.services("twin")[0].Endpoints[0] {
		t.Error("routes do not share what they have in common")
	}
	if changes := f.apply(route, slice, newService("web", "")); len(changes) > 0 {
		t.Errorf("events that alter nothing gave %v", changes)
	}
	if changes := f.apply(newSlice("web", "web", addresses("10.0.0.2"))); len(changes) != 2 || changes[0].Route != before {
		t.Errorf("an endpoint gave %v", changes)
	}
	if changes := f.apply(newRoute("a", "host: a.test, to: {name: web, weight: 7}, "+tls)); len(changes) != 1 || changes[0].Route != before {
		t.Errorf("a weight gave %v", changes)
	}
	if changes := f.apply(newRoute("a", "host: a.test, path: /x, "+tls)); len(changes) != 1 || changes[0].Route.Certificate() != before.Certificate() {
		t.Errorf("a path gave %v", changes)
	}
}

// universe returns versions of a few objects that are bound to collide.
func universe(random *rand.Rand) (events []object.Event) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	good, other := ca.Issue("good.test"), ca.Issue("other.test")
	broken := *good
	broken.KeyPEM = other.KeyPEM
	for range 300 {
		events = append(events, newRoute(pick("a/", "b/")+pick("r1", "r2", "r3", "r4"),
			"host: "+pick("a.x.test", "a.x.test", "b.x.test", "c.x.test", "a.y.test", "BAD.x.test", `""`)+
				pick("", "", ", path: /a", ", path: /b")+
				pick("", "", "", ", wildcardPolicy: Subdomain")+
				pick("", ", to: {name: next}", ", alternateBackends: [{name: next, weight: 3}]")+
				pick("", ", port: {targetPort: http}", ", port: {targetPort: 80}")+
				pick("", "", ", tls: {termination: passthrough}", ", "+edgeWith(good), ", "+edgeWith(&broken),
					", tls: {termination: edge, externalCertificate: {name: "+pick("s1", "s2")+"}}",
					fmt.Sprintf(", tls: {termination: reencrypt, destinationCACertificate: %q}", ca.CertPEM)),
			createdIn(2020+random.IntN(4)), "uid: "+pick("u1", "u2"), pick("labels: {}", "labels: {}", "labels: {}", "labels: {skip: it}"),
			"annotations: {haproxy.router.openshift.io/timeout: "+pick("1s", "2s", "bad")+"}"))
	}
	for range 40 {
		namespace := pick("a", "b")
		events = append(events,
			newSlice(namespace+"/"+pick("e1", "e2", "e3"), pick("web", "next"), pick("", addresses("10.0.0.1"), addresses("10.0.0.1", "10.0.0.2", "127.0.0.1"))),
			newService(namespace+"/"+pick("web", "next"), pick("", "spec: {trafficDistribution: PreferClose}",
				"metadata: {annotations: {"+compile.IdledAnnotation+": then}}, spec: {clusterIP: 172.30.0.1, ports: [{name: http, port: 80}]}")),
			newEndpoints(namespace+"/web", pick("", "subsets: [{addresses: [{ip: 10.0.0.3}], ports: [{port: 80}]}]")),
			newNamespace(namespace, pick("shard: mine", "shard: mine", "")))
	}
	for _, name := range []string{"a/s1", "a/s2", "b/s1"} {
		events = append(events, slices.Repeat([]object.Event{newSecret(name, good), newSecret(name, other), newSecret(name, &broken)}, 4)...)
	}
	return events
}

// outcome is what a consumer of a compiler's flushes knows.
type outcome struct {
	table    map[table.ID]table.Change
	verdicts map[table.ID]*compile.Verdict
}

func (o *outcome) flush(c *compile.Compiler) {
	if o.table == nil {
		*o = outcome{map[table.ID]table.Change{}, map[table.ID]*compile.Verdict{}}
	}
	changes, updates := c.Flush()
	for _, change := range changes {
		if delete(o.table, change.ID); change.Route != nil {
			o.table[change.ID] = change
		}
	}
	for _, u := range updates {
		if delete(o.verdicts, u.ID); u.Verdict != nil {
			o.verdicts[u.ID] = u.Verdict
		}
	}
}

func TestIncrementalEqualsFromScratch(t *testing.T) {
	versions := universe(rand.New(rand.NewPCG(1, 1)))
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 2))
		cfg := sharded(t, shard.Selectors{RouteLabels: "!skip", NamespaceLabels: []string{"", "", "shard=mine"}[seed%3]})
		cfg.Admission.AllowWildcards, cfg.Admission.ShareHosts = seed&1 == 0, seed&6 == 0
		c, current := newCompiler(cfg), map[object.Key]object.Event{}
		var got outcome
		for step := range 100 {
			for range 1 + random.IntN(4) {
				e := versions[random.IntN(len(versions))]
				if current[e.Key] = e; random.IntN(4) == 0 {
					delete(current, e.Key)
					e = deleted(e)
				}
				c.Apply(e)
			}
			got.flush(c)

			scratch := newCompiler(cfg)
			scratch.Apply(slices.Collect(maps.Values(current))...)
			var want outcome
			want.flush(scratch)
			if !reflect.DeepEqual(got, want) || !slices.Equal(c.Problems(), scratch.Problems()) {
				t.Fatalf("seed %d, step %d:\n got %+v\nwant %+v", seed, step, got, want)
			}
		}

		for _, e := range current {
			c.Apply(deleted(e))
		}
		got.flush(c)
		left := append(c.Held(), len(got.table))
		if slices.Max(left) > 0 {
			t.Fatalf("seed %d: with every object deleted, %v are left", seed, left)
		}
	}
	testkit.Eventually(t, func() error {
		if runtime.GC(); compile.Memoised() > 0 {
			return errors.New("a certificate outlives its routes")
		}
		return nil
	})
}

// BenchmarkChange times one event in tables of the shapes that could go quadratic.
func BenchmarkChange(b *testing.B) {
	template := newRoute("r", "", createdIn(2020))
	numbered := func(i int, host, path string) object.Event {
		e := template
		e.Route = e.Route.DeepCopy()
		e.Key.Name, e.Route.Spec.Host, e.Route.Spec.Path = fmt.Sprint("r", i), host, path
		return e
	}
	ownHost := func(i int) object.Event { return numbered(i, fmt.Sprint("h", i, ".apps.test"), "") }
	for _, shape := range []struct {
		name  string
		count int
		event func(i int) object.Event
	}{
		{"hosts", 100_000, ownHost},
		{"paths", 10_000, func(i int) object.Event { return numbered(i, "one.apps.test", fmt.Sprint("/", i)) }},
		{"endpoints", 5000, func(i int) object.Event {
			return newSlice(fmt.Sprint("e", i), "web", addresses(fmt.Sprintf("10.0.%d.%d", i/256, i%256)))
		}},
	} {
		b.Run(shape.name, func(b *testing.B) {
			c := newCompiler(Config{Admission: admit.Options{AllowWildcards: true}})
			c.Apply(newRoute("wild", "host: any.apps.test, wildcardPolicy: Subdomain", createdIn(2010)))
			for i := range shape.count {
				c.Apply(shape.event(i))
			}
			c.Flush()
			e := shape.event(shape.count / 2)
			for b.Loop() {
				e.Deleted = !e.Deleted
				c.Apply(e)
				c.Flush()
			}
		})
	}
}
