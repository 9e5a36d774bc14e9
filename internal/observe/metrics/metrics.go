// Package metrics counts what the proxy does, and shows it to Prometheus under
// the stock router's names and under our own.
//
// Counting is a few atomic additions: to a block of the processor's own, and to
// the [record.Counters] of the route and the endpoint. Series exist only during a
// scrape, so those of a removed route go with it. No label comes from a client.
package metrics

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Config says which series there are.
type Config struct {
	// ServerThreshold is the most endpoints that have haproxy_server series.
	ServerThreshold int
	// Exported are the numbers of HAProxy's statistics columns. None means the
	// stock selection.
	Exported []int
	// RouteHistograms keeps a latency histogram for each route.
	RouteHistograms bool
	// IgnoreEmpty takes a connection that sends nothing for a probe, and no failure.
	IgnoreEmpty bool
}

// maxZones bounds the zone label. The last is shared by any further zones.
const maxZones = 16

// Metrics holds the totals that belong to no route. Its methods for connections
// and exchanges are those of a [record.Observer].
type Metrics struct {
	config   Config
	registry *prometheus.Registry
	blocks   *percpu.Set[block]
	// zones gives each zone, in order of appearance, its place in a block.
	zones [maxZones - 1]atomic.Pointer[string]

	_        [64]byte // what is read for every request ends here
	sections [record.Sections]section
	unrouted record.Counters
	applied  record.Histogram
}

// block is one processor's share of the totals.
type block struct {
	http      [record.Sections]exchanges
	duration  record.Histogram
	crossings [maxZones][record.Crossings]atomic.Uint64

	connect, handshake record.Histogram
	failures           [record.Sections][record.Causes]atomic.Uint64
	// in and out count the bytes on closed sockets.
	in, out [record.Sections]atomic.Uint64
}

// exchanges fills one cache line.
type exchanges struct {
	byClass [record.Classes]atomic.Uint64
	in, out atomic.Uint64
}

// section counts connections. A peak and a rate cannot be spread over processors.
type section struct {
	record.Gauge
	total atomic.Uint64
	rate  record.Rate
	_     [32]byte
}

func (s *section) open(now netio.Instant) {
	if s.rate.Due(now) {
		s.rate.Turn(now, s.total.Load())
	}
	s.total.Add(1)
	s.Enter()
}

// New returns metrics with nothing counted.
func New(c Config) *Metrics {
	return &Metrics{config: c, registry: prometheus.NewRegistry(), blocks: percpu.New[block]()}
}

// Opened counts a connection.
func (m *Metrics) Opened(c *record.Connection) { m.sections[c.Outer()].open(c.Accepted) }

// Secured counts it a second time, as the stock router does.
func (m *Metrics) Secured(c *record.Connection) {
	now := netio.Now()
	m.sections[c.Inner()].open(now)
	m.blocks.At(c.Shard).handshake.Add(now.Sub(c.Accepted))
}

// Closed counts a connection's end.
func (m *Metrics) Closed(c *record.Connection) {
	m.sections[c.Outer()].Leave()
	if c.Secure {
		m.sections[c.Inner()].Leave()
	}
	b := m.blocks.At(c.Shard)
	if c.Frontend != record.FrontendHTTP {
		b.in[c.Inner()].Add(uint64(c.In))
		b.out[c.Inner()].Add(uint64(c.Out))
	}
	if c.Exchanges == 0 && c.Cause.Failure() && (c.Cause != record.CauseEmptyConnection || !m.config.IgnoreEmpty) {
		b.failures[c.Inner()][c.Cause].Add(1)
	}
}

// Done counts an exchange.
func (m *Metrics) Done(r *record.Record) {
	b, route := m.blocks.At(r.Conn.Shard), r.RouteCounters
	if r.Cause != record.CauseNone {
		route = m.countCause(b, r)
	}
	if r.Request != nil {
		http := &b.http[r.Conn.Inner()]
		http.byClass[record.ClassOf(r.Status)].Add(1)
		http.in.Add(uint64(r.In))
		http.out.Add(uint64(r.Out))
		if r.Status != 101 { // how long a tunnel lasts is no latency
			b.duration.Add(r.End.Sub(r.Start))
			if m.config.RouteHistograms && route != nil {
				route.Time(r.Conn.Shard, r.End.Sub(r.Start))
			}
		}
	}
	if route != nil {
		route.Count(r)
	}
	if r.Upstream.Endpoint != nil {
		m.countUpstream(b, r)
	}
}

// countCause returns the route's counters, or what stands in for them.
func (m *Metrics) countCause(b *block, r *record.Record) *record.Counters {
	route := r.RouteCounters
	if r.Cause == record.CauseNoRoute {
		route = &m.unrouted
	}
	if r.Cause.Failure() {
		b.failures[r.Conn.Inner()][r.Cause].Add(1)
		if route != nil {
			route.Fail(r)
		}
	}
	return route
}

func (m *Metrics) countUpstream(b *block, r *record.Record) {
	u := &r.Upstream
	b.crossings[m.zoneIndex(u.Zone)][u.Crossing].Add(1)
	if u.Counters != nil {
		u.Counters.Count(r)
	}
	if !u.Reused && u.Connect >= 0 {
		b.connect.Add(u.Connect)
	}
}

// zoneIndex scans, which for a handful of zones beats a map.
func (m *Metrics) zoneIndex(zone string) int {
	for i := range m.zones {
		name := m.zones[i].Load()
		if name == nil {
			kept := zone
			m.zones[i].CompareAndSwap(nil, &kept)
			name = m.zones[i].Load()
		}
		if *name == zone {
			return i
		}
	}
	return len(m.zones)
}

// Applied notes the time from a change until it was served.
func (m *Metrics) Applied(d time.Duration) { m.applied.Add(d) }

// Open returns the open client connections: all, and those of one section.
func (m *Metrics) Open(s record.Section) (process, section int) {
	current := func(s record.Section) int {
		n, _ := m.sections[s].InFlight()
		return n
	}
	return current(record.SectionPublic) + current(record.SectionPublicSSL) + current(record.SectionTCP), current(s)
}

// Unrouted returns the counters of the requests that matched no route.
func (m *Metrics) Unrouted() *record.Counters { return &m.unrouted }

// Summary is a reading of the totals that belong to no route.
type Summary struct {
	Sections [record.Sections]Section
	// Zones are those that have been sent anything, sorted by name.
	Zones    []Zone
	ByClass  [record.Classes]uint64
	Failures [record.Causes]uint64

	Duration, Connect, Handshake, Applied record.Distribution
}

// Section is the traffic of one frontend.
type Section struct {
	// Totals has connections as Exchanges, but HTTP exchanges in ByClass. Its
	// bytes are those of the exchanges, where the section reads HTTP.
	record.Totals
	// SocketIn and SocketOut are the bytes of closed connections, TLS included.
	SocketIn, SocketOut uint64
	Failures            [record.Causes]uint64
}

// Zone counts what was sent to one zone's pods, by the reason for sending it there.
type Zone struct {
	Name      string
	Crossings [record.Crossings]uint64
}

// Summary adds the processors' blocks up.
func (m *Metrics) Summary() *Summary {
	s, now := new(Summary), netio.Now()
	for i := range s.Sections {
		from, to := &m.sections[i], &s.Sections[i]
		to.Exchanges = from.total.Load()
		to.Current, to.Peak = from.InFlight()
		to.Rate, to.PeakRate = from.rate.Read(now, to.Exchanges)
	}
	var zones [maxZones]Zone
	for b := range m.blocks.All() {
		b.addTo(s, &zones)
	}
	m.applied.AddTo(&s.Applied)

	for i, zone := range zones {
		if zone.Crossings == [record.Crossings]uint64{} {
			continue
		}
		if zone.Name = "(other)"; i < len(m.zones) {
			zone.Name = *m.zones[i].Load()
		}
		s.Zones = append(s.Zones, zone)
	}
	slices.SortFunc(s.Zones, func(a, b Zone) int { return strings.Compare(a.Name, b.Name) })

	// The sections that relay bytes know only those of their sockets.
	ssl, sni, noSNI := &s.Sections[record.SectionPublicSSL], &s.Sections[record.SectionSNI], &s.Sections[record.SectionNoSNI]
	ssl.In, ssl.Out = ssl.SocketIn+sni.SocketIn+noSNI.SocketIn, ssl.SocketOut+sni.SocketOut+noSNI.SocketOut
	tcp := &s.Sections[record.SectionTCP]
	tcp.In, tcp.Out = tcp.SocketIn, tcp.SocketOut
	return s
}

func (b *block) addTo(s *Summary, zones *[maxZones]Zone) {
	for i := range s.Sections {
		to := &s.Sections[i]
		addAll(to.ByClass[:], b.http[i].byClass[:])
		addAll(s.ByClass[:], b.http[i].byClass[:])
		addAll(to.Failures[:], b.failures[i][:])
		addAll(s.Failures[:], b.failures[i][:])
		to.In += b.http[i].in.Load()
		to.Out += b.http[i].out.Load()
		to.SocketIn += b.in[i].Load()
		to.SocketOut += b.out[i].Load()
	}
	for i := range zones {
		addAll(zones[i].Crossings[:], b.crossings[i][:])
	}
	b.duration.AddTo(&s.Duration)
	b.connect.AddTo(&s.Connect)
	b.handshake.AddTo(&s.Handshake)
}

func addAll(sums []uint64, counts []atomic.Uint64) {
	for i := range counts {
		sums[i] += counts[i].Load()
	}
}
