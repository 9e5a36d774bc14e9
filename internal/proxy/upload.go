package proxy

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/internal/wire/http1"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
	"github.com/zonerouter/zonerouter/internal/wire/relay"
)

// maxKeptBody is how much of a streamed body is kept for a pod that may yet
// refuse the request unprocessed, as an HTTP/2 pod does while it shuts down.
const maxKeptBody = 64 << 10

// upload streams a request body to the pod on a goroutine of its own, because
// the pod may answer before it has read it all.
type upload struct {
	x        *exchange
	done     sync.WaitGroup
	finished atomic.Bool
	stopping atomic.Bool
	answered atomic.Bool
	failure  atomic.Pointer[error] // why it aborted the pod's stream

	// mu is held while pod is written to, and from pause until resume.
	mu       sync.Mutex
	pod      message.Upstream // nil once a resend has come to nothing
	paused   bool             // belongs to the exchange's goroutine
	keeping  bool             // kept is all that has been read
	kept     []byte
	ended    bool
	trailers message.Fields
}

func (x *exchange) startUpload() {
	_, multiplexed := x.up.(message.Resetter)
	x.upload = &upload{x: x, pod: x.up, keeping: multiplexed}
	if duplex, ok := x.down.(message.Multiplexed); ok {
		duplex.AllowSilence(x.rule.ServerTimeout)
	}
	x.upload.done.Add(1)
	netio.Go(x.Conn.Shard, x.upload)
}

// Run copies the body. If that fails in a way that no response can mend, it
// aborts the pod's stream, which the exchange's goroutine then notices.
func (u *upload) Run() {
	err := errUploadPanic
	defer func() {
		if value := recover(); value != nil {
			u.x.server.logPanic(value)
		}
		u.mu.Lock()
		if u.keeping = u.keeping && err == nil; err != nil && endsExchange(err) && !u.stopping.Load() {
			u.failure.Store(new(err))
			message.Abort(u.pod, err)
		}
		u.mu.Unlock()
		u.finished.Store(true)
		u.done.Done()
	}()
	u.mu.Lock()
	var dst message.BodyWriter = u.pod
	if u.keeping || u.pod == nil {
		dst = u
	}
	u.mu.Unlock()
	readErr, writeErr := relay.Body(dst, u.x.requestBody())
	if err = writeErr; readErr != nil {
		err = &clientError{readErr}
	}
	// A client may give up its request once it sees the answer (RFC 9112, 9.5).
	if pod, ok := dst.(*http1.Client); ok && readErr == io.ErrUnexpectedEOF && u.answered.Load() {
		err = pod.CloseWrite()
	}
}

var errUploadPanic error = &clientError{errors.New("the upload ended in a panic")}

// The methods of message.BodyWriter keep a copy of what they pass on.

func (u *upload) WriteBody(p []byte) error {
	return u.write(func(pod message.Upstream) error {
		if u.keeping = u.keeping && !u.answered.Load() && len(u.kept)+len(p) <= maxKeptBody; u.keeping {
			u.keep(append(u.kept, p...))
		} else {
			u.keep(nil)
		}
		return pod.WriteBody(p)
	})
}

func (u *upload) keep(body []byte) {
	u.x.client.charge(cap(body) - cap(u.kept))
	u.kept = body
}

func (u *upload) AwaitRoom() (room int, err error) {
	err = u.write(func(pod message.Upstream) (err error) {
		room, err = pod.AwaitRoom()
		return err
	})
	return room, err
}

func (u *upload) Flush() error { return u.write(message.Upstream.Flush) }

func (u *upload) End(trailers message.Fields) error {
	return u.write(func(pod message.Upstream) error {
		u.ended, u.trailers = true, trailers
		return pod.End(trailers)
	})
}

func (u *upload) write(step func(message.Upstream) error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.pod == nil {
		return message.ErrAborted
	}
	err := step(u.pod)
	if u.keeping && errors.Is(err, message.ErrRefused) {
		return nil // the next pod gets it from kept
	}
	return err
}

// pause detaches the upload from a pod that refused it, if it can start over.
func (u *upload) pause() bool {
	if u.paused {
		return true
	}
	u.mu.Lock()
	if !u.keeping {
		u.mu.Unlock()
		return false
	}
	u.pod, u.paused = nil, true
	return true
}

// resume brings another pod up to date, and lets the upload go on to it.
func (u *upload) resume(pod message.Upstream) error {
	defer u.mu.Unlock()
	u.pod, u.paused = pod, false
	if err := pod.WriteBody(u.kept); err != nil {
		return err
	}
	if u.ended {
		return pod.End(u.trailers)
	}
	return pod.Flush()
}

func (u *upload) wait() { u.done.Wait() }

// stopUpload returns once the upload, if there is one, has let go of both streams.
func (x *exchange) stopUpload() {
	u := x.upload
	if u == nil {
		return
	}
	defer u.keep(nil)
	if u.finished.Load() && !u.paused {
		return
	}
	u.stopping.Store(true)
	if u.paused {
		u.paused = false
		u.mu.Unlock()
	}
	x.down.StopBody()
	if x.up != nil {
		x.up.StopBody()
	}
	u.wait()
}
