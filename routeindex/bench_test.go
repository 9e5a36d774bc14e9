package routeindex_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func bySize(b *testing.B, unit string, sizes []int, run func(b *testing.B, n int)) {
	for _, n := range sizes {
		b.Run(fmt.Sprintf("%s=%d", unit, n), func(b *testing.B) {
			b.ReportAllocs()
			run(b, n)
		})
	}
}

var hostCounts = []int{100, 1000, 10_000, 100_000}

// Requests go to all hosts evenly, which is the worst case for the caches.
func BenchmarkLookup(b *testing.B) {
	bySize(b, "hosts", hostCounts, func(b *testing.B, n int) {
		x, hosts := withHosts(n), make([]string, n)
		for i, j := range rand.New(rand.NewPCG(1, 0)).Perm(n) {
			hosts[i] = hostName(j)
		}
		for i := 0; b.Loop(); i++ {
			if _, ok := x.Lookup(hosts[i%n], "/static/app.js", 1); !ok {
				b.Fatal("no match")
			}
		}
	})
}

func BenchmarkLookupPaths(b *testing.B) {
	bySize(b, "paths", []int{1, 10, 100, 1000}, func(b *testing.B, n int) {
		entries, paths := make([]entry, n), make([]string, n)
		for i := range n {
			entries[i] = entry{fmt.Sprintf("/api/v%d/service-%d", i%3, i), 1, i}
			paths[i] = entries[i].Path + "/orders/17"
		}
		x := build(reference{"shop.test": entries})
		for i := 0; b.Loop(); i++ {
			if got, _ := x.Lookup("shop.test", paths[i%n], 1); got != i%n {
				b.Fatal("wrong match")
			}
		}
	})
}

func BenchmarkEdit(b *testing.B) {
	bySize(b, "hosts", hostCounts, func(b *testing.B, n int) {
		x := withHosts(n)
		for i := 0; b.Loop(); i++ {
			e := x.Edit()
			e.Set(hostName(i%n), []entry{{"", 1, i}})
			x = e.Index()
		}
	})
}

func BenchmarkBuild(b *testing.B) {
	bySize(b, "hosts", hostCounts, func(b *testing.B, n int) {
		for b.Loop() {
			withHosts(n)
		}
	})
}
