//go:build !race

package proxy

import (
	"bytes"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/filter/sticky"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

// HotRoute serves one zoned route, and returns the benchmark that loads it. It is exported
// for the outer test package, which alone can import the observers.
func HotRoute(b *testing.B, algorithm table.Algorithm, observer record.Observer) func(*testing.B) {
	r := start(b, Config{Observer: observer})
	route := to(answerer(b), func(r *shape) {
		r.Policy.Forwarded, r.Policy.Cookie = forwarded.Append, sticky.New("s", "; path=/")
	})
	route.Backends[0].Algorithm = algorithm
	r.spreadOverZones(route)
	r.apply(route)
	return func(b *testing.B) { keepBusy(b, r) }
}

func keepBusy(b *testing.B, r *rig) {
	const clientsPerThread = 32
	var failed atomic.Bool
	b.SetParallelism(clientsPerThread)
	before := processTime(b)
	b.RunParallel(func(pb *testing.PB) {
		client, request, buffer := dial(b, r.http), []byte(crlf(get)), make([]byte, 4096)
		_ = client.SetDeadline(time.Time{}) // the write fails too
		for pb.Next() {
			_, _ = client.Write(request) // the read fails too
			if n, err := client.Read(buffer); err != nil || !bytes.HasPrefix(buffer[:n], []byte("HTTP/1.1 200 ")) {
				failed.Store(true)
			}
		}
	})
	if failed.Load() {
		b.Fatal("a request failed")
	}
	b.ReportMetric(float64(processTime(b)-before)/float64(b.N), "cpu-ns/op")
}

func processTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	testkit.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
