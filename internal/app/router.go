package app

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/acme"
	"github.com/zonerouter/zonerouter/internal/api/direct"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/gcpace"
	"github.com/zonerouter/zonerouter/internal/handoff"
	"github.com/zonerouter/zonerouter/internal/observe"
	"github.com/zonerouter/zonerouter/internal/proxy"
	"github.com/zonerouter/zonerouter/internal/settings"
	"github.com/zonerouter/zonerouter/internal/source/files"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/statedir"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/tickets"
	"github.com/zonerouter/zonerouter/internal/upstream"
)

// Router is a running router. Its methods may be called from any goroutine.
type Router struct {
	settings *settings.Settings
	log      *zap.Logger

	process   *handoff.Process
	state     *statedir.Dir // nil when nothing is saved
	tickets   *tickets.Keys
	book      *acme.Book // nil unless certificates are obtained
	registry  *upstream.Registry
	proxy     *proxy.Server
	engine    *compile.Engine
	cluster   *cluster // nil when none is watched
	direct    *direct.Source
	manifests *files.Source // nil without any
	ports     []*port
	datagrams []*handoff.Datagrams // for HTTP/3
	// closeSidePorts close the stats port and the control socket.
	closeSidePorts []func()
	watched        []watched
	watching       bool // set once they have all been loaded
	observer       *observe.Observer
	// defaultCertificate is the proxy's, for its expiry.
	defaultCertificate atomic.Pointer[table.Certificate]
	// replaced says that a new process has taken over.
	replaced atomic.Bool
	// takeVerdicts are given each batch of verdicts, in this order.
	takeVerdicts []func([]compile.Update)
	// vetoes are further reasons for not being ready.
	vetoes []func() error

	// stopping ends when the router is told to stop, or fails. life ends only
	// after the drain, because routes must be followed until then.
	// Between them ends tenure, when the ports and the state folder are given up.
	stopping, tenure, life context.Context
	stop, resign, end      context.CancelFunc
	// cutting ends when a drain is to end at once.
	cutting     context.Context
	cut         context.CancelFunc
	tasks       sync.WaitGroup
	closers     []func()
	ready, done chan struct{}
	hangups     chan struct{}
	upgrades    upgrades

	mu    sync.Mutex
	addrs Addrs
	err   error
	// unloaded says why each watched thing, by its name, could not be read again.
	unloaded map[string]object.Problem
}

// Start reads the files that config names, opens the ports, and starts loading
// routes. Until they are loaded the router is not ready, and clients wait.
//
// When ctx ends, readiness fails at once. The router serves on through the
// shutdown delay, closes its ports, and drains its connections.
func Start(ctx context.Context, config *Config) (*Router, error) {
	return StartAs(ctx, config, handoff.Embedded())
}

// StartAs is [Start] for a router that may take over from another process, and
// hand over to one.
func StartAs(ctx context.Context, config *Config, process *handoff.Process) (*Router, error) {
	began := time.Now()
	r := &Router{
		settings: config.settings, log: config.Log, process: process, upgrades: newUpgrades(), unloaded: map[string]object.Problem{},
		ready: make(chan struct{}), done: make(chan struct{}), hangups: make(chan struct{}, 1),
	}
	r.stopping, r.stop = context.WithCancel(ctx)
	r.life, r.end = context.WithCancel(context.WithoutCancel(ctx))
	r.tenure, r.resign = context.WithCancel(r.life)
	r.cutting, r.cut = context.WithCancel(r.life)
	config.logNotes()
	if err := r.open(config); err != nil {
		r.close()
		return nil, err
	}
	go r.run(began)
	return r, nil
}

// Ready is closed once the routes are loaded and served. If the router stops
// before that, it never is.
func (r *Router) Ready() <-chan struct{} { return r.ready }

// Wait returns once the router has stopped, with the error that stopped it, if any.
func (r *Router) Wait() error {
	<-r.done
	return r.failure()
}

// open builds the parts, from the pods' side to the sources.
func (r *Router) open(config *Config) error {
	if err := r.openState(); err != nil {
		return err
	}
	if err := r.openDataPath(config); err != nil {
		return err
	}
	if !r.settings.Listen.AfterSync {
		if err := r.bind(); err != nil {
			return err
		}
	}
	if err := r.openSources(config); err != nil {
		return err
	}
	if err := r.openStatsPort(config); err != nil {
		return err
	}
	r.openControl()
	r.openUpkeep()
	return r.watchFiles()
}

func (r *Router) run(began time.Time) {
	defer close(r.done)
	defer r.close()
	select {
	case <-r.engine.Ready():
	case <-r.stopping.Done():
		return
	}
	if r.settings.Listen.AfterSync {
		r.fail(r.bind())
	}
	if r.stopping.Err() != nil {
		return
	}
	if err := r.process.TakeOver(r.settings.State.MaxOldProcesses); err != nil {
		r.fail(err)
		return
	}
	r.serve()
	r.logReady(time.Since(began))
	close(r.ready)
	r.process.Ready()
	gcpace.Loaded()

	if r.upgradeUntilStopped() {
		r.retire()
	} else {
		r.shutDown()
	}
	r.log.Info("stopped")
}

func (r *Router) logReady(took time.Duration) {
	verdicts := r.engine.Verdicts()
	rejected := len(slices.DeleteFunc(slices.Clone(verdicts), func(v *compile.Verdict) bool { return v.Admitted }))
	r.log.Info("ready", zap.Int("routes", len(verdicts)-rejected), zap.Int("rejected", rejected),
		zap.Duration("took", took.Round(time.Millisecond)))
}

var (
	errLoading  = errors.New("the routes are not loaded yet")
	errStopping = errors.New("the router is stopping")
)

// unready returns why the router should get no traffic, or nil.
func (r *Router) unready() error {
	// A probe that was accepted just before an upgrade is asking about the successor too.
	if r.stopping.Err() != nil && !r.replaced.Load() {
		return errStopping
	}
	select {
	case <-r.ready:
	default:
		return errLoading
	}
	for _, veto := range r.vetoes {
		if err := veto(); err != nil {
			return err
		}
	}
	return nil
}

// spawn runs task until the router has drained.
func (r *Router) spawn(task func(context.Context)) { r.tasks.Go(func() { task(r.life) }) }

// whileInCharge runs task from when the router is ready until it gives up its
// ports. That is for work which no two processes of one router should do.
func (r *Router) whileInCharge(task func(context.Context)) {
	r.tasks.Go(func() {
		select {
		case <-r.ready:
			task(r.tenure)
		case <-r.tenure.Done():
		}
	})
}

// fail stops the router, unless err is nil or the router has drained already.
// Wait returns the first such error.
func (r *Router) fail(err error) {
	if err == nil || r.life.Err() != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = err
	}
	r.stop()
}

func (r *Router) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// atExit registers what to do once the tasks have ended, last first. It is for
// open and run alone, which never overlap.
func (r *Router) atExit(closer func()) { r.closers = append(r.closers, closer) }

func (r *Router) close() {
	r.stop()
	r.end()
	if r.proxy != nil {
		r.proxy.Shutdown(r.life) // With an ended context it closes whatever is open.
	}
	r.closeSides()
	r.tasks.Wait()
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
}
