package observe_test

import (
	"net/netip"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/observe"
	"github.com/zonerouter/zonerouter/internal/observe/accesslog"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func usualExchange() *record.Record {
	now := netio.Now()
	return &record.Record{
		Conn:          &record.Connection{Client: netip.MustParseAddrPort("192.0.2.17:50000"), Accepted: now},
		Route:         &table.Route{ID: table.ID{Namespace: "shop", Name: "storefront"}},
		RouteCounters: new(record.Counters),
		Request:       &message.Request{Method: "GET"}, Host: "shop.apps.example.com", Target: "/catalogue/items/1234",
		Start: now, End: now.Add(300 * time.Microsecond), Usage: message.Usage{In: 78, Out: 1234}, Status: 200,
		Upstream: record.Upstream{
			Endpoint: &table.Endpoint{Pod: "storefront-6d5f7b9c8-x2x7q", Zone: "eu-west-1a", Addr: netip.MustParseAddrPort("10.128.2.7:8080")},
			Service:  "storefront", Zone: "eu-west-1a", Counters: new(record.Counters), Reused: true, Response: 250 * time.Microsecond,
		},
	}
}

func newObserver(t testing.TB, access accesslog.Config) *observe.Observer {
	t.Helper()
	o, err := observe.New(observe.Config{Access: access})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(o.Close)
	return o
}

func observeOne(o *observe.Observer, r *record.Record, response *message.Response) {
	r.Notes = r.Notes[:0]
	o.Requested(r)
	o.Responded(r, response)
	o.Done(r)
}

// With -cpu 1, the time includes that of the goroutine that writes the file.
func BenchmarkExchange(b *testing.B) {
	for name, access := range map[string]accesslog.Config{"metrics": {}, "json": {JSON: filepath.Join(b.TempDir(), "access.log")}} {
		b.Run(name, func(b *testing.B) {
			o, r, response := newObserver(b, access), usualExchange(), new(message.Response)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if observeOne(o, r, response); i%128 == 0 {
					runtime.Gosched() // as a proxy does whenever it waits
				}
			}
			for _, lines := range o.Access.Lines() {
				b.ReportMetric(float64(lines.Dropped), "dropped")
			}
		})
	}
}
