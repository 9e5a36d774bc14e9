package load

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// Hold opens n HTTP/1.1 connections, uses each once, and leaves them idle while
// it calls idle. It then uses each again, so that one that was dropped counts as
// a failure. The plan's Connections are how many are in use at a time.
func Hold(ctx context.Context, plan Plan, n int, idle func() error) (*Tally, error) {
	conns := make([]net.Conn, n)
	defer func() {
		for _, conn := range conns {
			if conn != nil {
				conn.Close()
			}
		}
	}()
	tally := NewTally()
	useAll := func() {
		var next atomic.Int64
		var workers sync.WaitGroup
		for range plan.Connections {
			workers.Go(func() {
				worker := http1Client{plan: &plan} // Its buffers serve all the connections.
				for i := int(next.Add(1) - 1); i < n && ctx.Err() == nil; i = int(next.Add(1) - 1) {
					worker.conn = conns[i]
					if err := worker.exchange(plan.Targets[i%len(plan.Targets)]); err != nil {
						tally.fail(reason(err), 1)
					} else if worker.conn == nil {
						tally.fail("the connection was not kept alive", 1)
					}
					conns[i] = worker.conn
				}
			})
		}
		workers.Wait()
	}
	useAll()
	if err := idle(); err != nil {
		return nil, err
	}
	useAll()
	return tally, ctx.Err()
}
