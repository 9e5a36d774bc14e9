package basicauth

import (
	"errors"
	"net/netip"
	"runtime"
	"sync"
	"time"
)

// Hashing is slow by design, and anybody can ask for it. So it gets a quarter of
// the CPU at most. Namespaces take turns at that, and within each, client addresses do.
const (
	maxWait      = 5 * time.Second
	maxPerClient = 16
	maxWaiting   = 256 // in a namespace
)

var errBusy = errors.New("too many passwords are waiting to be checked")

var threads = sync.OnceValue(func() chan struct{} { return make(chan struct{}, runtime.GOMAXPROCS(0)) })

// line lets one of its waiters on at a time, in order.
type line struct {
	front   chan struct{}
	waiters int
}

// lineKey has no address for the line of a whole namespace.
type lineKey struct {
	namespace string
	client    netip.Addr
}

var lines = struct {
	sync.Mutex
	byKey map[lineKey]*line
}{byKey: map[lineKey]*line{}}

// join changes the number of a line's waiters.
func join(key lineKey, delta int) (front chan struct{}, waiters int) {
	lines.Lock()
	defer lines.Unlock()
	l := lines.byKey[key]
	if l == nil {
		l = &line{front: make(chan struct{}, 1)}
		lines.byKey[key] = l
	}
	if l.waiters += delta; l.waiters == 0 {
		delete(lines.byKey, key)
	}
	return l.front, l.waiters
}

// inTurn runs hash, unless the wait for it is too long.
func inTurn(namespace string, client netip.Addr, hash func()) error {
	timeout := time.After(maxWait)
	pass := func(front chan struct{}) bool {
		select {
		case front <- struct{}{}:
			return true
		case <-timeout:
			return false
		}
	}
	for i, key := range []lineKey{{namespace, client}, {namespace: namespace}} {
		front, waiters := join(key, 1)
		defer join(key, -1)
		if waiters > [...]int{maxPerClient, maxWaiting}[i] || !pass(front) {
			return errBusy
		}
		defer func() { <-front }()
	}
	if !pass(threads()) {
		return errBusy
	}
	began := time.Now()
	defer func() { time.AfterFunc(3*time.Since(began), func() { <-threads() }) }()
	hash()
	return nil
}
