package app

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/pause"
)

// Cut ends a drain at once, now or when it begins.
func (r *Router) Cut() { r.cut() }

// shutDown ends the service.
func (r *Router) shutDown() {
	r.process.Stopping()
	t := r.settings.Timeouts
	if t.ShutdownDelay > 0 && r.failure() == nil {
		r.log.Info("stopping: no longer ready, but serving until load balancers have noticed", zap.Duration("delay", t.ShutdownDelay))
		time.Sleep(t.ShutdownDelay)
	}
	r.saveState()
	r.log.Info("stopping: closing the ports and draining connections", zap.Duration("limit", t.Drain))
	awaitElders := r.process.StopElders(r.failure())
	ctx, cancel := context.WithTimeout(r.cutting, t.Drain)
	defer cancel()
	r.drain(ctx, r.proxy.Shutdown)
	awaitElders(ctx)
}

// retire ends this process's part of a service that another now carries on.
func (r *Router) retire() {
	r.replaced.Store(true)
	ctx, cancel := context.WithTimeout(r.cutting, r.settings.State.UpgradeDrain)
	defer cancel()
	// When the service stops, this process has as long as the serving one.
	defer context.AfterFunc(r.stopping, func() {
		pause.For(ctx, r.settings.Timeouts.Drain)
		cancel()
	})()
	r.drain(ctx, r.proxy.Retire)
}

// drain gives up all that another process may want, and then lets connections end.
func (r *Router) drain(ctx context.Context, shutdown func(context.Context) int) {
	r.giveUp()
	r.process.RefuseDials(r.log)
	if cut := shutdown(ctx); cut > 0 {
		r.log.Warn("closed the connections that were still open", zap.Int("connections", cut))
	}
}

func (r *Router) giveUp() {
	r.state.Freeze()
	r.resign()
	r.closeSides()
}
