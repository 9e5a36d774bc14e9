package compile_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zonerouter/zonerouter/internal/api/route"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
)

func TestEngine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		published := make(chan []table.Change)
		var applied []time.Duration
		e := compile.NewEngine(compile.Config{
			APIs:    []compile.API{&route.API{}},
			Sources: 2,
			Publish: func(changes []table.Change) { published <- changes },
			Applied: func(d time.Duration) { applied = append(applied, d) },
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go e.Run(ctx)
		wantPublished := func(want int) {
			t.Helper()
			synctest.Wait()
			got := 0
			select {
			case changes := <-published:
				got = len(changes)
			default:
			}
			if synctest.Wait(); got != want {
				t.Fatalf("%d changes were published, want %d", got, want)
			}
		}

		e.Apply(newRoute("a", "host: a.test"))
		e.Synced()
		wantPublished(0)
		e.Synced()
		synctest.Wait()
		select {
		case <-e.Ready():
			t.Fatal("ready before the table is served")
		default:
		}
		wantPublished(1)
		<-e.Ready()

		// The first event goes out at once, and those that arrive meanwhile together.
		e.Apply(newRoute("b", "host: b.test"))
		synctest.Wait()
		e.Apply(newRoute("c", "host: c.test"))
		time.Sleep(time.Second)
		e.Apply(newRoute("d", "host: d.test"))
		wantPublished(1)
		wantPublished(2)
		if len(applied) != 2 || applied[1] != time.Second || len(e.Verdicts()) != 4 {
			t.Errorf("applied after %v; verdicts %v", applied, e.Verdicts())
		}
	})
}

func TestLargeServiceIsPacedAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pods := func(service string, n int) object.Event {
			ips := make([]string, n)
			for i := range ips {
				ips[i] = fmt.Sprintf("10.0.%d.%d", i/250, 1+i%250)
			}
			return newSlice(service, service, addresses(ips...))
		}
		published := make(chan int, 100) // how many endpoints each change has
		applied := make(chan time.Duration, 100)
		e := compile.NewEngine(compile.Config{
			APIs: []compile.API{&route.API{}},
			Publish: func(changes []table.Change) {
				for _, c := range changes {
					published <- len(c.Backends[0].Services[0].Endpoints)
				}
			},
			Applied: func(d time.Duration) { applied <- d },
		})
		want := func(sizes ...int) {
			t.Helper()
			var got []int
			for synctest.Wait(); len(published) > 0; {
				got = append(got, <-published)
			}
			if !slices.Equal(got, sizes) {
				t.Fatalf("services of %v endpoints were published, want %v", got, sizes)
			}
		}
		e.Apply(newRoute("large", "host: a.test, to: {name: large}"), newRoute("small", "host: b.test, to: {name: small}"))
		go e.Run(t.Context())
		want(0, 0)

		e.Apply(pods("large", 1000))
		want(1000)
		for n := 1; n <= 3; n++ {
			e.Apply(pods("large", 1000+n), pods("small", n))
			want(n)
			time.Sleep(time.Millisecond)
		}
		time.Sleep(1000 * compile.RestPerEndpoint)
		want(1003)
		var longest time.Duration
		for len(applied) > 0 {
			longest = max(longest, <-applied)
		}
		if longest != 1000*compile.RestPerEndpoint {
			t.Errorf("the longest wait was reported as %v", longest)
		}

		time.Sleep(compile.MaxRest)
		if e.Resting() > 0 {
			t.Error("a rest that is over is remembered")
		}
		e.Apply(pods("large", 999))
		want(999)
	})
}

func TestAWakingServiceKeepsItsClusterIPUntilAPodIsReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := compile.NewEngine(compile.Config{APIs: []compile.API{&route.API{}}})
		go e.Run(t.Context())
		const spec = "spec: {clusterIP: 172.30.0.1, ports: [{name: http, port: 80}]}"
		idled, woken := newService("web", "metadata: {annotations: {"+compile.IdledAnnotation+": then}}, "+spec), newService("web", spec)
		none := newSlice("web", "web", "")
		after := func(wait time.Duration, want string, events ...object.Event) {
			t.Helper()
			e.Apply(events...)
			time.Sleep(wait)
			synctest.Wait()
			got := ""
			_, backends := e.Served(idOf("a"))
			for _, endpoint := range backends[0].Services[0].Endpoints {
				got += endpoint.Addr.String()
			}
			if got != want {
				t.Fatalf("the endpoints are %q, want %q", got, want)
			}
		}
		after(time.Hour, "172.30.0.1:80", newRoute("a", "host: a.test"), idled, none)
		after(20*time.Second, "172.30.0.1:80", woken)
		after(11*time.Second, "", woken)

		after(0, "172.30.0.1:80", idled)
		after(time.Second, "172.30.0.1:80", woken)
		after(0, "10.0.0.1:8080", newSlice("web", "web", addresses("10.0.0.1")))
		after(0, "", none)
	})
}
