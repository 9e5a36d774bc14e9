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

// noRoute reports whether the network, and not the endpoint, ended a dial.
func noRoute(err error) bool {
	return errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH)
}

// ownFault reports whether a dial failed for lack of something in this router,
// which says nothing about the endpoint.
func ownFault(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, syscall.ENOSPC, syscall.EADDRNOTAVAIL:
		return true
	}
	return false
}
