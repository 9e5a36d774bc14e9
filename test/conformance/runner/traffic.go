//go:build linux

package main

import "sync"

// traffic is what the pods of one case were told to do, and what they saw, during
// the current check.
type traffic struct {
	mu      sync.Mutex
	reply   []string
	release chan struct{}
	active  map[string]int
	log     trafficLog
}

type trafficLog struct {
	requests []*message // whole ones only
	lastPod  string
	peak     int
}

func newTraffic() *traffic {
	t := &traffic{release: make(chan struct{}), active: map[string]int{}}
	t.reset(nil)
	return t
}

func (t *traffic) reset(reply []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reply, t.log = reply, trafficLog{}
}

func (t *traffic) snapshot() trafficLog {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.log
}

// script returns the scripted reply, and the channel that ends a "@hold" in it.
func (t *traffic) script() ([]string, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.reply, t.release
}

func (t *traffic) releaseHeld() {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.release)
	t.release = make(chan struct{})
}

// begin records a request, which counts as in progress until end is called.
func (t *traffic) begin(pod string, request *message) (end func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active[pod]++
	t.log.requests, t.log.lastPod = append(t.log.requests, request), pod
	t.log.peak = max(t.log.peak, t.active[pod])
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.active[pod]--
	})
}
