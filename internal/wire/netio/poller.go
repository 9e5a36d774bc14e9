package netio

import (
	"math/rand/v2"
	"sync"

	"github.com/zonerouter/zonerouter/internal/percpu"
)

// poller turns the kernel's readiness events into notifications, for the
// connections of one shard.
type poller struct {
	workers workers
	pipes   idlePipes
	pollState
}

var (
	pollers      = percpu.New[poller]()
	startPollers = sync.OnceFunc(func() {
		for p := range pollers.All() {
			p.start()
		}
	})
)

func (c *Conn) poller() *poller { return pollers.At(c.shard) }

// AnyShard returns one at random, for work that follows no connection.
func AnyShard() percpu.Shard { return percpu.Shard(rand.IntN(percpu.Shards)) }

// Shard returns that of the connection's poller.
func (c *Conn) Shard() percpu.Shard { return c.shard }

// Move hands an idle connection to the poller of another shard, at the cost of two
// system calls. No other call but Close may be in progress, and it must not be parked.
func (c *Conn) Move(to percpu.Shard) {
	if c.acquire() {
		c.unpoll()
		c.shard = to
		c.release()
	}
}
