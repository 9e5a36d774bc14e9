package netio

import (
	"encoding/binary"
	"errors"
	"math"
	"net/netip"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	socketFlags = syscall.SOCK_NONBLOCK | syscall.SOCK_CLOEXEC
	peerClosed  = unix.POLLRDHUP
)

func sysSocket(family int) (int, error) {
	return syscall.Socket(family, syscall.SOCK_STREAM|socketFlags, 0)
}

// sysAccept returns a socket that has inherited TCP_NODELAY from its listener.
func sysAccept(listener int) (int, netip.AddrPort, syscall.Errno) {
	var sa syscall.RawSockaddrInet6
	size := uint32(unsafe.Sizeof(sa))
	fd, _, errno := syscall.RawSyscall6(syscall.SYS_ACCEPT4,
		uintptr(listener), uintptr(unsafe.Pointer(&sa)), uintptr(unsafe.Pointer(&size)), socketFlags, 0, 0)
	addr := netip.AddrFrom16(sa.Addr).Unmap()
	if sa.Family == syscall.AF_INET {
		addr = netip.AddrFrom4((*syscall.RawSockaddrInet4)(unsafe.Pointer(&sa)).Addr)
	}
	port := binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&sa.Port))[:])
	return int(fd), netip.AddrPortFrom(addr, port), errno
}

// refuseDials binds a listener to an interface that does not exist, so that the
// kernel finds no listener for a SYN. Handshakes that have begun are looked up by
// themselves, and their sockets take the interface that they began with.
//
// That needs no privilege since Linux 5.7. The filter is for older kernels: the
// newest want CAP_NET_ADMIN for it.
func refuseDials(listener int) error {
	unbound := unix.SetsockoptInt(listener, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, math.MaxInt32)
	if unbound == nil {
		return nil
	}
	if unfiltered := ignoreDials(listener); unfiltered != nil {
		return errors.Join(os.NewSyscallError("SO_BINDTOIFINDEX", unbound), os.NewSyscallError("SO_ATTACH_FILTER", unfiltered))
	}
	return nil
}

// ignoreDials makes a listener drop each segment that has SYN without ACK.
func ignoreDials(listener int) error {
	const flagsOffset, syn, ack = 13, 0x02, 0x10 // in the TCP header
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsOffset},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: syn | ack},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0}, // how many bytes to keep
		{Code: unix.BPF_RET | unix.BPF_K, K: math.MaxUint32},
	}
	return unix.SetsockoptSockFprog(listener, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER,
		&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
}

// The calls below are raw for the reason in io_raw.go. A single ordinary one for
// each connection keeps the runtime's monitor thread polling every 20 µs.

func sysConnect(fd int, addr netip.AddrPort) syscall.Errno {
	sa := syscall.RawSockaddrInet6{Family: syscall.AF_INET6}
	binary.BigEndian.PutUint16((*[2]byte)(unsafe.Pointer(&sa.Port))[:], addr.Port())
	if addr.Addr().Is4() {
		sa.Family, (*syscall.RawSockaddrInet4)(unsafe.Pointer(&sa)).Addr = syscall.AF_INET, addr.Addr().As4()
	} else {
		sa.Addr = addr.Addr().As16()
	}
	_, _, errno := syscall.RawSyscall(syscall.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&sa)), unsafe.Sizeof(sa))
	return errno
}

func sysShutdown(fd int) syscall.Errno {
	_, _, errno := syscall.RawSyscall(syscall.SYS_SHUTDOWN, uintptr(fd), syscall.SHUT_WR, 0)
	return errno
}

func sysSetOption[T any](fd, level, option int, value T) error {
	_, _, errno := syscall.RawSyscall6(syscall.SYS_SETSOCKOPT,
		uintptr(fd), uintptr(level), uintptr(option), uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value), 0)
	return syscallError("setsockopt", errno)
}

func sysSetTCP(fd, option int, value int32) error {
	return sysSetOption(fd, syscall.IPPROTO_TCP, option, value)
}

func sysNoLinger(fd int) error {
	return sysSetOption(fd, syscall.SOL_SOCKET, syscall.SO_LINGER, syscall.Linger{Onoff: 1})
}

// sysGetOption allocates nothing, unlike its like in package unix.
func sysGetOption[T any](fd, level, option int, value *T) error {
	size := uint32(unsafe.Sizeof(*value))
	_, _, errno := syscall.RawSyscall6(syscall.SYS_GETSOCKOPT,
		uintptr(fd), uintptr(level), uintptr(option), uintptr(unsafe.Pointer(value)), uintptr(unsafe.Pointer(&size)), 0)
	return syscallError("getsockopt", errno)
}

func sysQueues(fd int) (queues, error) {
	var info [unix.SK_MEMINFO_VARS]uint32
	err := sysGetOption(fd, unix.SOL_SOCKET, unix.SO_MEMINFO, &info)
	return queues{
		received:  int(info[unix.SK_MEMINFO_RMEM_ALLOC]),
		sending:   int(info[unix.SK_MEMINFO_WMEM_QUEUED]),
		sendLimit: int(info[unix.SK_MEMINFO_SNDBUF]),
	}, err
}

func sysLimitUnsent(fd, limit int) error { return sysSetTCP(fd, unix.TCP_NOTSENT_LOWAT, int32(limit)) }

// sysUnsent returns zero if the kernel does not say.
func sysUnsent(fd int) int {
	var n int32
	_, _, _ = syscall.RawSyscall(syscall.SYS_IOCTL, uintptr(fd), unix.SIOCOUTQNSD, uintptr(unsafe.Pointer(&n)))
	return int(n)
}

// sysReady reports whether a read or write would not have to wait, if only because
// it would fail. Otherwise the kernel now knows that the event is to be announced.
func sysReady(fd int, event int16) bool {
	request, none := unix.PollFd{Fd: int32(fd), Events: event}, unix.Timespec{}
	n, _, errno := syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&request)), 1, uintptr(unsafe.Pointer(&none)), 0, 0, 0)
	return n != 0 || errno != 0
}

// quickAck is only ever an optimisation, so its result does not matter.
func (c *Conn) quickAck(on int32) {
	_ = c.control(func(fd int) error { return sysSetTCP(fd, syscall.TCP_QUICKACK, on) })
}

// Delivery asks the kernel how the data sent so far is getting on.
func (c *Conn) Delivery() (d Delivery, ok bool) {
	return d, nil == c.control(func(fd int) error {
		var info unix.TCPInfo
		err := sysGetOption(fd, unix.IPPROTO_TCP, unix.TCP_INFO, &info)
		if err == nil {
			d = Delivery{
				Unacked:    int(info.Unacked),
				Probes:     int(info.Probes),
				Unsent:     int(info.Notsent_bytes),
				SendWindow: int(info.Snd_wnd),
				SinceAck:   time.Duration(info.Last_ack_recv) * time.Millisecond,
				SinceData:  time.Duration(info.Last_data_recv) * time.Millisecond,
				SinceSent:  time.Duration(info.Last_data_sent) * time.Millisecond,
				RTT:        time.Duration(info.Rtt) * time.Microsecond,
			}
		}
		return err
	})
}

// ProbePeer has the kernel send a keep-alive every interval (in whole seconds),
// and fail the connection once the peer has acknowledged nothing for limit.
// A limit of zero leaves that to the kernel's own count of probes.
func (c *Conn) ProbePeer(interval, limit time.Duration) error {
	seconds := max(1, int(interval/time.Second))
	return c.control(func(fd int) error {
		return errors.Join(
			// First, since only a later TCP_KEEPIDLE counts the time already spent idle.
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
			unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, seconds),
			unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, seconds),
			unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds())),
		)
	})
}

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
