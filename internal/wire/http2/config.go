package http2

import (
	"time"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Preface is what a client sends first (RFC 9113, 3.4).
const Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

// Config is shared by many connections, and must not change once in use. A
// timeout of zero means no limit. A Client uses only MaxHead and OnPanic.
type Config struct {
	// MaxHead limits a head or trailer section, counted as HTTP/1.1 would spell
	// it. Zero means 24 KiB.
	MaxHead int
	// ClientTimeout limits a stream's silence while the client should send or read.
	ClientTimeout time.Duration
	// HeadTimeout limits the total time of the preface, and of each header block.
	HeadTimeout time.Duration
	// IdleTimeout limits the time without a request, whatever else is sent.
	IdleTimeout time.Duration
	// FinTimeout limits silence once either side has closed its half. Zero
	// means a second.
	FinTimeout time.Duration
	// OnPanic is told of a panic, which has ended one connection. It is called
	// before the stack unwinds, so debug.Stack shows the cause.
	OnPanic func(value any)
}

func (c *Config) maxHead() int {
	if c.MaxHead == 0 {
		return 24 << 10
	}
	return c.MaxHead
}

func (c *Config) finTimeout() time.Duration {
	if c.FinTimeout == 0 {
		return time.Second
	}
	return c.FinTimeout
}

// Sizes that RFC 9113 fixes or starts with.
const (
	frameHeaderSize = 9
	// maxFrameSize is also the most that is sent, whatever the peer allows:
	// larger frames would save little and make other streams wait.
	maxFrameSize  = 16 << 10
	defaultWindow = 1<<16 - 1
	maxWindow     = 1<<31 - 1
	maxStreamID   = 1<<31 - 1
	hpackTable    = 4096
)

// maxStreams limits the open streams of a connection, on either side.
const maxStreams = 128

// after returns when a timeout that began at from expires.
func after(from netio.Instant, timeout time.Duration) netio.Instant {
	if timeout == 0 {
		return netio.Never
	}
	return from.Add(timeout)
}
