package netio

import "golang.org/x/sys/unix"

// HandshakeTTL returns the TTL with which the last packet of an accepted
// connection's handshake arrived, or zero. Linux keeps it where a datagram socket
// has its multicast TTL (tcp_v4_syn_recv_sock).
func (c *Conn) HandshakeTTL() (ttl int) {
	level, option := unix.IPPROTO_IP, unix.IP_MULTICAST_TTL
	if c.remote.Addr().Is6() {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS
	}
	_ = c.control(func(fd int) (err error) {
		ttl, err = unix.GetsockoptInt(fd, level, option)
		return err
	})
	return ttl
}

// SetTTL sets the TTL of what is sent from now on. After [Connect], that includes
// the last packet of the handshake. A kernel that refuses leaves the default.
func (c *Conn) SetTTL(ttl int) {
	level, option := unix.IPPROTO_IP, unix.IP_TTL
	if c.remote.Addr().Is6() {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS
	}
	_ = c.control(func(fd int) error { return unix.SetsockoptInt(fd, level, option, ttl) })
}
