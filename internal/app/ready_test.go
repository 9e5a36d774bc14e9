package app

import (
	"context"
	"testing"
)

func TestAReplacedProcessAnswersItsLastProbesAsReady(t *testing.T) {
	r := &Router{ready: make(chan struct{})}
	r.stopping, r.stop = context.WithCancel(t.Context())
	close(r.ready)
	if r.stop(); r.unready() != errStopping {
		t.Errorf("a router that stops says %v", r.unready())
	}
	if r.replaced.Store(true); r.unready() != nil {
		t.Errorf("a router that has been replaced says %v", r.unready())
	}
}
