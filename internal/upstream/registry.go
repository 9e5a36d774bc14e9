package upstream

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/http2"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/lb"
)

// Config holds the router-wide settings. A zero field takes its default.
type Config struct {
	// ConnectTimeout limits each dial, each handshake and the wait in a queue.
	ConnectTimeout time.Duration
	// MaxHead limits a response's head, in bytes.
	MaxHead int
	// DisableHTTP2 keeps h2 out of the ALPN offer. It does not affect h2c.
	DisableHTTP2 bool
	// HashedCookies issues the values of the stock router's dynamic
	// configuration manager. Both forms are always accepted.
	HashedCookies bool
	// ZoneTolerance is [lb.Locality.Tolerance].
	ZoneTolerance float64
	// MaxIdle limits the idle HTTP/1.1 connections to all endpoints together,
	// and MaxIdlePerEndpoint those to each.
	MaxIdle, MaxIdlePerEndpoint int
	// IdleTimeout is how long an unused connection is kept.
	IdleTimeout time.Duration
	// ReportLocal has Report give the router's end of each connection, at the
	// cost of a system call per dial.
	ReportLocal bool
	// Offline turns probes off, for a registry that only answers questions.
	Offline bool
	// SkipDefaultVerify verifies nothing where there is no default destination CA.
	SkipDefaultVerify bool
	// Forbid, if set, is asked before every dial and probe. Its error ends that one.
	Forbid func(netip.AddrPort) error
	// OnConnectFailed, if set, is told of every dial of a request or a probe that
	// is refused or goes unanswered. It must not block or call the registry.
	OnConnectFailed func(netip.AddrPort)
	Log     *zap.Logger
}

// maxProbes limits the routine probes in progress, and likewise the urgent ones.
const maxProbes = 1024

// Registry holds the endpoints of all routes.
type Registry struct {
	config    Config
	http2     *http2.Config
	probes    *healthcheck.Scheduler
	keeper    keeper
	locality  atomic.Pointer[lb.Locality]
	defaultCA atomic.Pointer[table.Authority]
	// idleRoom is the part of MaxIdle that no endpoint has claimed.
	idleRoom atomic.Int32
	counts   counts
	cutOff   cutOff

	mu        sync.Mutex
	endpoints map[endpointKey]*endpoint
	backends  map[*Backend]struct{}
	drains    [2]Drains // by DrainSource
}

// NewRegistry returns an empty registry, which must be closed.
func NewRegistry(config Config) *Registry {
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 5*time.Second)
	config.MaxHead = cmp.Or(config.MaxHead, 32<<10)
	config.MaxIdle = cmp.Or(config.MaxIdle, min(8192, netio.DescriptorLimit()/4))
	config.MaxIdlePerEndpoint = cmp.Or(config.MaxIdlePerEndpoint, 1024)
	config.IdleTimeout = cmp.Or(config.IdleTimeout, time.Minute)
	config.Log = cmp.Or(config.Log, zap.NewNop())
	r := &Registry{
		config:    config,
		probes:    healthcheck.NewScheduler(min(maxProbes, netio.DescriptorLimit()/16)),
		endpoints: map[endpointKey]*endpoint{},
		backends:  map[*Backend]struct{}{},
	}
	r.locality.Store(&lb.Locality{Tolerance: config.ZoneTolerance})
	r.idleRoom.Store(int32(config.MaxIdle))
	r.http2 = r.newHTTP2Config()
	r.keeper.start(r)
	if config.Offline {
		r.probes.Close()
	}
	return r
}

// Close closes every backend and idle connection, and stops probing. Exchanges
// in progress may finish.
func (r *Registry) Close() {
	for _, b := range r.allBackends() {
		b.Close()
	}
	r.probes.Close()
	r.keeper.stop()
}

// SetLocality names this router's zone, which is empty if unknown, and the zone
// of every router that shares its inflow. With none, it is the only router.
func (r *Registry) SetLocality(zone string, routerZones []string) {
	next := &lb.Locality{Zone: zone, Routers: slices.Sorted(slices.Values(routerZones)), Tolerance: r.config.ZoneTolerance}
	if old := r.locality.Swap(next); old.Zone == zone && slices.Equal(old.Routers, next.Routers) {
		return
	}
	for _, b := range r.allBackends() {
		b.relocate()
	}
}

// Locality returns what SetLocality was last given. The slice is read-only.
func (r *Registry) Locality() (zone string, routerZones []string) {
	at := r.locality.Load()
	return at.Zone, at.Routers
}

// SetDefaultCA replaces the default destination CA, or removes it if ca is nil.
// Connections that the previous one vouched for take no further request.
func (r *Registry) SetDefaultCA(ca *table.Authority) {
	if old := r.defaultCA.Swap(ca); old == ca || old != nil && ca != nil && old.Digest == ca.Digest {
		return
	}
	for _, e := range r.allEndpoints() {
		if e.trust != nil && e.trust.Roots == table.RootsDefault {
			e.mu.Lock()
			e.retireConns()
			e.mu.Unlock()
		}
	}
}

func (r *Registry) connect(addr netip.AddrPort) (*netio.Conn, error) {
	if forbid := r.config.Forbid; forbid != nil {
		if err := forbid(addr); err != nil {
			return nil, err
		}
	}
	return netio.Connect(addr)
}

func (r *Registry) allBackends() []*Backend {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.backends))
}

func (r *Registry) allEndpoints() []*endpoint {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.endpoints))
}
