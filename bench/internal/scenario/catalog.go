package scenario

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/zonerouter/zonerouter/bench/internal/load"
	"github.com/zonerouter/zonerouter/bench/internal/result"
	"github.com/zonerouter/zonerouter/bench/internal/site"
	"github.com/zonerouter/zonerouter/internal/nearmiss"
)

var (
	plain       = zoned(site.Site{})
	edge        = zoned(site.Site{Termination: site.Edge})
	edgeRSA     = zoned(site.Site{Termination: site.Edge, RSA: true})
	postQuantum = zoned(site.Site{Termination: site.Edge, PostQuantum: true})
	resumed     = zoned(site.Site{Termination: site.Edge, Resume: true})
	reencrypt   = zoned(site.Site{Termination: site.Reencrypt})
	passthrough = zoned(site.Site{Termination: site.Passthrough})
	http2       = zoned(site.Site{Termination: site.Edge, Protocol: load.HTTP2})
	http3       = zoned(site.Site{Termination: site.Edge, Protocol: load.HTTP3})
	grpc        = zoned(site.Site{Termination: site.Edge, Protocol: load.GRPC})
)

// zoned gives each route two pods in each zone.
func zoned(s site.Site) site.Site {
	s.Zoned, s.Pods = true, 2*len(site.Zones)
	return s
}

func keepAlive(s site.Site) workload { return workload{Site: s} }

func perRequest(s site.Site) workload {
	if s.TLS() {
		return workload{Site: s, close: true, connections: 16}
	}
	return workload{Site: s, close: true}
}

func large(s site.Site) workload {
	s.Body = 1 << 20
	return workload{Site: s, connections: 16}
}

// The groups of scenarios. Published is all that docs/performance.md shows, and includes Headline.
const (
	Headline  = "headline"
	Published = "published"
)

// rivalRows are those for which figures of other peers than HAProxy are published.
var rivalRows = []string{"visit", "plain", "edge", "http2"}

// All is every scenario, in the order in which they run.
var All = []Scenario{
	{"visit", "A full RSA-2048 handshake, then ten requests of 1 KiB", Headline, throughput(workload{Site: edgeRSA, visit: 10, connections: 16}, result.AtLeast(1.25))},
	{"plain", "HTTP/1.1, keep-alive, 1 KiB", Headline, throughput(keepAlive(plain), result.AtLeast(1.4))},
	{"edge", "TLS to the proxy, keep-alive, 1 KiB", Headline, throughput(keepAlive(edge), result.AtLeast(1.75))},
	{"reencrypt", "TLS on both sides, keep-alive, 1 KiB", Headline, throughput(keepAlive(reencrypt), result.AtLeast(1.6))},
	{"passthrough", "TLS relayed by its server name, keep-alive, 1 KiB", Headline, throughput(keepAlive(passthrough), result.AtLeast(1))},
	{"http2", "HTTP/2 over TLS to HTTP/1.1 pods, 1 KiB", Headline, throughput(keepAlive(http2), result.AtLeast(1.75))},
	{"http3", "HTTP/3 to HTTP/1.1 pods, 1 KiB", Published, throughput(keepAlive(http3), result.AtLeast(0.8))},
	{"grpc", "Unary gRPC over TLS to h2c pods, 1 KiB", "", throughput(keepAlive(grpc), nil)},
	{"balanced", "As plain, over three pods without zones, probed every 5 s", "", throughput(keepAlive(site.Site{Pods: 3}), nil)},

	{"plain-close", "A connection for each request", Headline, throughput(perRequest(plain), result.AtLeast(1.2))},
	{"handshake", "A full ECDSA P-256 handshake for each request", Headline, throughput(perRequest(edge), result.AtLeast(1.5))},
	{"handshake-rsa", "A full RSA-2048 handshake for each request", Headline, throughput(perRequest(edgeRSA), result.AtLeast(1.2))},
	{"handshake-pq", "A full ECDSA P-256 handshake with X25519MLKEM768 for each request", Published, throughput(perRequest(postQuantum), nil)},
	{"resumed", "A resumed handshake for each request", Published, throughput(perRequest(resumed), nil)},
	{"reencrypt-close", "As handshake, with TLS to the pods", "", throughput(perRequest(reencrypt), result.AtLeast(1))},
	{"passthrough-close", "A relayed connection for each request", Published, throughput(perRequest(passthrough), result.AtLeast(1))},

	{"plain-large", "HTTP/1.1, keep-alive, 1 MiB", Headline, throughput(large(plain), result.AtLeast(1.25))},
	{"edge-large", "TLS to the proxy, keep-alive, 1 MiB", Headline, throughput(large(edge), result.AtLeast(1.25))},
	{"passthrough-large", "TLS relayed, keep-alive, 1 MiB", "", throughput(large(passthrough), result.AtLeast(1))},

	{"latency", "As plain, at half of HAProxy's top rate", Headline, latency},
	{"hot", "As plain, with one route, on one thread and on two", Published, hot},
	{"routes", "As plain, with 100 to 100,000 routes", Published, manyRoutes},
	{"ingress", "As plain, through Ingresses with a prefix and with a regular expression", Published, asKind(site.AsIngress, "Ingresses", "Ingresses with a regular expression")},
	{"httproute", "As plain, through HTTPRoutes with and without header matches", Published, asKind(site.AsHTTPRoute, "HTTPRoutes", "HTTPRoutes with header matches")},
	{"access-log", "As plain, with and without a JSON access log", Published, accessLog},
	{"tracing", "As plain, with and without tracing of one request in a hundred", Published, tracing},
	{"allocations", "As plain, counting zonerouter's allocations", "", allocations},
	{"idle", "Memory for idle plain connections", Headline, idle(site.Site{}, result.AtMost(6), nil)},
	{"idle-tls", "Memory for idle TLS connections", Headline, idle(site.Site{Termination: site.Edge}, nil, result.AtMost(1))},
	{"stalled", "Memory for transfers that do not move", "", stalled},
	{"flood", "Each kind of flood at ten times a container of 128 MiB; needs root", "", floods},
	{"churn", "Five changes a second under full load, with open WebSockets", "", churn},
	{"scrape", "Reading the metrics of 10,000 routes", "", scrape},
	{"zone-loss", "The router's own zone vanishes silently under load, and returns", Headline, whole(zoneLoss)},
	{"sick-zone", "Pods of the router's own zone stay up, and answer 503 or nothing", "", sickZone},
	{"cluster", "Start-up and changes with 10,000 routes in a real API server", Published, whole(controlPlane(false))},
	{"cluster-ingress", "As cluster, with Ingresses", Published, whole(controlPlane(true))},

	{"wrk", "As plain, loaded by zonebench and by wrk in turn", "", agreement(plain, &load.Wrk)},
	{"h2load", "As http2 with routes by path, loaded by zonebench and by h2load in turn", "", agreement(http2, &load.H2load)},
}

// Select returns the scenarios of these names. The name of a group, and "all", stand for several.
func Select(names []string) ([]Scenario, error) {
	known := []string{Headline, Published, "all"}
	for _, s := range All {
		known = append(known, s.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no scenario %q%s", name, cmp.Or(nearmiss.Hint(name, known), "; zonebench list names them"))
		}
	}
	return slices.DeleteFunc(slices.Clone(All), func(s Scenario) bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			return name == s.Name || name == "all" || name == s.Group || name == Published && s.Group == Headline
		})
	}), nil
}
