package netio

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// poller turns the kernel's readiness events into notifications, for its share
// of the connections.
type poller struct {
	workers workers
	pollState
}

var (
	pollers = sync.OnceValue(func() []*poller {
		all := make([]*poller, runtime.GOMAXPROCS(0))
		for i := range all {
			all[i] = new(poller)
			all[i].start()
		}
		return all
	})
	serials atomic.Uint32
)

func assignPoller() (p *poller, serial int32) {
	all, n := pollers(), serials.Add(1)
	return all[n%uint32(len(all))], int32(n)
}
