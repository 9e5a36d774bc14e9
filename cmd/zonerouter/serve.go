package main

import (
	"context"
	"net"
	"os"
	"os/signal"
	"syscall"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/app"
)

// serve runs the router until a signal stops it.
func serve(config *app.Config) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// A reader of the log that goes away must not take the traffic with it.
	signal.Ignore(syscall.SIGPIPE)
	ctx := untilSignal(config.Log)

	config.Log.Info("starting", zap.String("version", version()))
	r, err := app.Start(ctx, config)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- r.Wait() }()
	for ready, stopping := r.Ready(), ctx.Done(); ; {
		select {
		case <-ready:
			ready = nil
			notifySystemd(config.Log, "READY=1")
		case <-hangups:
			r.Reload()
		case <-stopping:
			stopping = nil
			notifySystemd(config.Log, "STOPPING=1")
		case err := <-ended:
			return err
		}
	}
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

// notifySystemd reports the state of a service of Type=notify; see sd_notify(3).
func notifySystemd(log *zap.Logger, state string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	conn, err := net.Dial("unixgram", socket)
	if err == nil {
		defer conn.Close()
		_, err = conn.Write([]byte(state))
	}
	if err != nil {
		log.Warn("cannot notify systemd", zap.Error(err))
	}
}
