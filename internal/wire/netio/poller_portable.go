//go:build !linux || portable

package netio

import "os"

// Without epoll, two goroutines per socket pass on what the runtime's poller
// sees. The "portable" build tag selects this on Linux, for tests.
type pollState struct{}

type pollHook struct{ file *os.File }

func (p *poller) start() {}

func (p *poller) add(c *Conn, _ direction, again bool) error {
	if again {
		return nil
	}
	c.hook.file = os.NewFile(uintptr(c.fd), "socket")
	raw, err := c.hook.file.SyscallConn()
	if err != nil {
		return err
	}
	relay := func(await func(func(uintptr) bool) error, bits uint32) {
		for !c.closed() { // an error on the socket ends one call of await, not the watch
			_ = await(func(uintptr) bool {
				c.notify(bits | unsettled) // the runtime does not say what happened
				return false
			})
		}
	}
	go relay(raw.Read, reading.ready)
	go relay(raw.Write, writing.ready)
	return nil
}

// unpoll has nothing to do: the runtime's poller serves all shards, and forgets what is closed.
func (c *Conn) unpoll() {}

func (p *poller) closeSocket(c *Conn) {
	if c.hook.file != nil {
		c.hook.file.Close()
	} else {
		sysClose(int(c.fd))
	}
}

// List does nothing: the systems that need this poller do not tell what a socket has queued.
func (c *Conn) List() {}

func eachListed(func(*Conn)) {}
