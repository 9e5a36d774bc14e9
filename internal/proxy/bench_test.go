//go:build !race

package proxy_test

import (
	"testing"

	"github.com/zonerouter/zonerouter/internal/observe"
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

// BenchmarkHotRoute runs whole exchanges over sockets, with metrics, on one zoned route.
// Compare cpu-ns/op at -cpu 1,2. It includes the clients and the pods.
func BenchmarkHotRoute(b *testing.B) {
	for _, algorithm := range []table.Algorithm{table.Random, table.RoundRobin, table.LeastConn} {
		observer, err := observe.New(observe.Config{})
		testkit.Must(b, err)
		b.Run(algorithm.String(), proxy.HotRoute(b, algorithm, observer))
	}
}
