package proxy

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/upstream"
	"github.com/zonerouter/zonerouter/internal/wire/http1"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// relay carries a passthrough or TCP connection to a pod, unopened.
func (c *client) relay(r *rule) {
	x := c.newExchange(nil)
	defer x.end()
	c.Socket.Charge(netio.ExchangeCost + netio.GoroutineCost)
	x.rule = r
	if x.Cause = x.runFilters().Cause; x.Cause != record.CauseNone {
		return
	}
	ttl, loops := c.enterRelay()
	defer c.leaveRelay()
	if loops {
		x.Cause = record.CauseLoop
		return
	}
	want := &upstream.Want{Client: c.Client, Dialled: c.Dialled, Watcher: x, Start: x.Start, Traffic: x.traffic()}
	if c.Protocol == table.ProtocolTCP { // a PROXY header may have to give it
		want.Dialled = c.DialledAddr()
	}
	x.lease.Begin(x.target.backend, want)
	x.leased, x.Phase = true, record.PhaseConnect
	pod, err := x.lease.Dial()
	if err != nil {
		x.Cause, x.Err = causeOf(err), err
		return
	}
	if ttl != 0 {
		pod.SetTTL(ttl)
	}
	x.tunnel(c.Socket, pod, nil, nil)
}

// switchProtocols turns an exchange into a tunnel, after its 101.
func (x *exchange) switchProtocols() {
	if x.upload != nil {
		x.upload.wait()
	}
	// Only an HTTP/1.1 request can ask for an upgrade, and only that gets a 101.
	client, fromClient := x.down.(http1.Hijacker).Hijack()
	pod, fromPod := x.lease.Hijack()
	x.tunnel(client, pod, fromClient, fromPod)
}

// tunnel copies both ways until both have ended, beginning with the bytes that
// were already read from each side.
func (x *exchange) tunnel(client, pod *netio.Conn, fromClient, fromPod []byte) {
	defer pod.Close()
	x.client.tunnelled.Store(pod)
	x.Phase = record.PhaseData
	client.SetTimeout(x.rule.TunnelTimeout)
	pod.SetTimeout(x.rule.TunnelTimeout)

	client.Charge(len(fromClient) + len(fromPod))
	t := &tunnel{server: x.server}
	t.up = flow{tunnel: t, src: client, dst: pod, first: fromClient, fin: x.server.config.ServerFinTimeout}
	t.down = flow{tunnel: t, src: pod, dst: client, first: fromPod, fin: x.server.config.ClientFinTimeout}
	t.running.Add(2)
	client.Go(&t.down)
	t.up.Run() // first, so that the client's bytes can complete the pod's handshake
	t.running.Wait()

	x.In, x.Out, x.Err = t.up.copied, t.down.copied, t.err
	if t.err != nil {
		if x.Cause = causeOf(t.err); errors.Is(t.err, os.ErrDeadlineExceeded) {
			x.Cause = record.CauseTunnelTimeout
		}
	}
}

type tunnel struct {
	server   *Server
	up, down flow
	running  sync.WaitGroup
	// The first flow to end decides how the tunnel is said to have ended.
	decide sync.Once
	err    error
}

// flow is one direction of a tunnel.
type flow struct {
	*tunnel
	src, dst *netio.Conn
	first    []byte
	// fin is how long dst may be silent once this flow has ended.
	fin    time.Duration
	copied int64
}

// Run copies until src ends, and passes that end on.
func (f *flow) Run() {
	defer f.running.Done()
	defer func() {
		if value := recover(); value != nil {
			f.server.logPanic(value)
			f.cut()
		}
	}()
	err := f.copy()
	_, writeFailed := errors.AsType[*netio.WriteError](err)
	first := false
	f.decide.Do(func() {
		first = true
		if f.err = err; err != nil && writeFailed == (f == &f.down) {
			f.err = &clientError{err}
		}
	})
	switch {
	case err == nil && !first:
		f.dst.Finish()
	case err == nil:
		_ = f.dst.CloseWrite() // the other flow meets the same failure
		f.dst.SetReadTimeout(f.fin)
	case writeFailed && !errors.Is(err, os.ErrDeadlineExceeded):
		f.dst.SetReadTimeout(f.fin)  // its last words may still be unread
		f.src.SetWriteTimeout(f.fin) // which, no longer read, may stop reading too
	default:
		f.cut()
	}
}

func (f *flow) copy() error {
	n, err := f.dst.Write(f.first)
	if f.copied, f.first = int64(n), nil; err != nil {
		return &netio.WriteError{Err: err}
	}
	rest, err := netio.Copy(f.dst, f.src, -1)
	f.copied += rest
	return err
}

func (f *flow) cut() {
	f.src.Close()
	f.dst.Close()
}
