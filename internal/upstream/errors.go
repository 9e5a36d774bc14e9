package upstream

import (
	"errors"
	"fmt"
	"syscall"
)

// The errors of [Lease.Open] and [Lease.Dial] wrap one of these, unless they
// come from the caller's own watcher.
var (
	ErrNoEndpoint = errors.New("the route has no endpoint")
	// ErrQueueTimeout is also wrapped when the queue is full.
	ErrQueueTimeout = errors.New("every endpoint stayed at its connection limit")
	ErrConnect      = errors.New("cannot connect")
	ErrHandshake    = errors.New("TLS handshake with the endpoint failed")
	ErrUnreachable  = errors.New("the endpoint is unreachable")
)

var errShareTaken = fmt.Errorf("%w, and this route has its share of them", syscall.EMFILE)
