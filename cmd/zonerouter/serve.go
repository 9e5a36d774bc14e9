package main

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/app"
	"github.com/zonerouter/zonerouter/internal/handoff"
)

var signalOrders = map[os.Signal]handoff.Order{
	syscall.SIGHUP: handoff.Reload, syscall.SIGUSR1: handoff.ReopenLogs, syscall.SIGUSR2: handoff.UpgradeAgain,
}

// serve runs the router until a signal stops it, or a new process has taken over.
func serve(config *app.Config) error {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, slices.Collect(maps.Keys(signalOrders))...)
	// A reader of the log that goes away must not take the traffic with it.
	signal.Ignore(syscall.SIGPIPE)
	signalled := untilSignal(config.Log)

	config.Log.Info("starting", zap.String("version", version()), zap.Int("pid", os.Getpid()))
	process, err := handoff.Join(config.Log)
	if err != nil {
		return err
	}
	context.AfterFunc(signalled, func() { process.Relay(handoff.Stop) })
	ctx, stop := context.WithCancel(signalled)
	defer stop()
	r, err := app.StartAs(ctx, config, process)
	if err != nil {
		return err
	}

	// until passes signals and other processes' orders to obey, until wait returns.
	until := func(wait func() error, obey func(handoff.Order)) error {
		ended := make(chan error, 1)
		go func() { ended <- wait() }()
		for {
			select {
			case s := <-signals:
				if order := signalOrders[s]; !process.Relay(order) || order != handoff.UpgradeAgain {
					obey(order)
				}
			case order := <-process.Orders():
				obey(order)
			case err := <-ended:
				return err
			}
		}
	}
	err = until(r.Wait, func(order handoff.Order) {
		switch order {
		case handoff.Reload:
			r.Reload()
		case handoff.ReopenLogs:
			r.ReopenLogs()
		case handoff.UpgradeAgain:
			r.Upgrade()
		case handoff.Stop:
			stop()
		case handoff.Cut:
			r.Cut()
		case handoff.Quit:
			config.Log.Warn("stopping at once, since the process that was started first has been killed")
			os.Exit(1)
		}
	})
	return errors.Join(err, until(process.StandIn, func(handoff.Order) {}))
}

// untilSignal returns a context that SIGINT or SIGTERM ends. A second signal
// ends the process.
func untilSignal(log *zap.Logger) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		log.Warn("stopping at once on a second signal", zap.Stringer("signal", <-signals))
		os.Exit(1)
	}()
	return ctx
}
