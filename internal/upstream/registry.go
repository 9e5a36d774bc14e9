package upstream

import (
	"cmp"
	"net/netip"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/healthcheck"
	"github.com/zonerouter/zonerouter/internal/percpu"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream/health"
	"github.com/zonerouter/zonerouter/internal/upstream/pick"
	"github.com/zonerouter/zonerouter/internal/upstream/pool"
	"github.com/zonerouter/zonerouter/internal/upstream/trust"
	"github.com/zonerouter/zonerouter/internal/wire/message"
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
	Log             *zap.Logger
}

// maxProbes limits the routine probes in progress, and likewise the urgent ones.
const maxProbes = 1024

// Traffic places an exchange among the others of its route.
type Traffic = pick.Traffic

// Registry holds the endpoints of all routes.
type Registry struct {
	*pick.Balancer
	tracker health.Tracker
	config  Config

	retries, secondDials, replays, replaysDenied, surpluses atomic.Uint64
}

// NewRegistry returns an empty registry, which must be closed.
func NewRegistry(config Config) *Registry {
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 5*time.Second)
	config.MaxHead = cmp.Or(config.MaxHead, 32<<10)
	config.MaxIdle = cmp.Or(config.MaxIdle, min(8192, netio.DescriptorLimit()/4))
	config.MaxIdlePerEndpoint = cmp.Or(config.MaxIdlePerEndpoint, 1024)
	config.IdleTimeout = cmp.Or(config.IdleTimeout, time.Minute)
	config.Log = cmp.Or(config.Log, zap.NewNop())
	r := &Registry{config: config}
	r.tracker = health.Tracker{
		Pools: pool.Set{
			MaxIdle: config.MaxIdle, MaxIdlePerEndpoint: config.MaxIdlePerEndpoint, IdleTimeout: config.IdleTimeout,
			OnSurplus: r.noteSurplus,
			HTTP2: &message.Config{MaxHead: config.MaxHead, OnPanic: func(value any) {
				config.Log.Error("a panic ended an HTTP/2 connection to an endpoint", zap.Any("panic", value), zap.Stack("stack"))
			}},
		},
		Trust:          trust.Verifier{SkipDefault: config.SkipDefaultVerify},
		Probes:         healthcheck.NewScheduler(min(maxProbes, netio.DescriptorLimit()/16)),
		Connect:        func(addr netip.AddrPort) (*netio.Conn, error) { return r.connect(addr, netio.AnyShard()) },
		ConnectFailed:  r.connectFailed,
		ConnectTimeout: config.ConnectTimeout, DisableHTTP2: config.DisableHTTP2, Log: config.Log,
	}
	r.Balancer = pick.NewBalancer(&r.tracker, lb.Locality{Tolerance: config.ZoneTolerance})
	if r.tracker.Start(); config.Offline {
		r.tracker.Probes.Close()
	}
	return r
}

// Close closes every backend and idle connection, and stops probing. Exchanges
// in progress may finish.
func (r *Registry) Close() {
	for route := range r.Routes() {
		route.Close()
	}
	r.tracker.Stop()
}

// SetDefaultCA replaces the default destination CA, or removes it if ca is nil.
// Connections that the previous one vouched for take no further request.
func (r *Registry) SetDefaultCA(ca *table.Authority) {
	if !r.tracker.Trust.SetDefaultCA(ca) {
		return
	}
	for _, e := range r.tracker.Endpoints() {
		if e.Trust != nil && e.Trust.Roots == table.RootsDefault {
			e.Pool.Retire(false)
		}
	}
}

func (r *Registry) connect(addr netip.AddrPort, shard percpu.Shard) (*netio.Conn, error) {
	if forbid := r.config.Forbid; forbid != nil {
		if err := forbid(addr); err != nil {
			return nil, err
		}
	}
	return netio.Connect(addr, shard)
}

func (r *Registry) connectFailed(addr netip.AddrPort) {
	if r.config.OnConnectFailed != nil {
		r.config.OnConnectFailed(addr)
	}
}

// Backend is the live state of one route's endpoints.
type Backend struct {
	registry *Registry // in the cache line of the route's snapshot
	pick.Route
	queue   queue
	replays replayBudget
}

// NewBackend returns a backend without endpoints.
func (r *Registry) NewBackend(id table.ID) *Backend {
	b := &Backend{registry: r}
	b.Init(r.Balancer, id)
	return b
}
