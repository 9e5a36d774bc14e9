//go:build !linux

package netio

// HandshakeTTL is known only on Linux.
func (c *Conn) HandshakeTTL() int { return 0 }

// SetTTL is of use only on Linux.
func (c *Conn) SetTTL(int) {}
