//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"unsafe"
)

const (
	routerAddress = "10.128.0.1"
	clientAddress = "192.0.2.10"
)

// An address on the loopback device makes its whole prefix local.
var localPrefixes = []string{
	routerAddress + "/16", // pods
	"172.30.0.1/16",       // cluster IPs
	"192.0.2.1/24",        // clients
	"198.51.100.1/24",     // more clients
}

var addressCount atomic.Int32

// nextAddress returns an unused address in the /16 that starts with prefix.
func nextAddress(prefix string) string {
	n := addressCount.Add(1)
	return fmt.Sprintf("%s.%d.%d", prefix, 1+n/250, 1+n%250)
}

// setUpNetwork configures the loopback device of a namespace that is still untouched.
func setUpNetwork() error {
	devices, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, device := range devices {
		if device.Flags&net.FlagUp != 0 {
			return errors.New("not in a fresh network namespace; use the run script")
		}
	}
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)

	set := func(op uintptr, device string, first uint16, address []byte) {
		var request struct { // struct ifreq, holding either flags or a sockaddr_in
			name        [16]byte
			first, port uint16
			address     [20]byte
		}
		copy(request.name[:], device)
		request.first = first
		copy(request.address[:], address)
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, uintptr(fd), op, uintptr(unsafe.Pointer(&request))); errno != 0 {
			err = fmt.Errorf("configuring %s: %w", device, errno)
		}
	}
	set(syscall.SIOCSIFFLAGS, "lo", syscall.IFF_UP, nil)
	for i, text := range localPrefixes {
		prefix, alias := netip.MustParsePrefix(text), fmt.Sprintf("lo:%d", i)
		set(syscall.SIOCSIFADDR, alias, syscall.AF_INET, prefix.Addr().AsSlice())
		set(syscall.SIOCSIFNETMASK, alias, syscall.AF_INET, net.CIDRMask(prefix.Bits(), 32))
	}
	return err
}

// blackhole makes connection attempts to an address hang, by keeping a listener
// whose queue is full. The sockets stay open until the runner exits.
func blackhole(address netip.AddrPort) error {
	target := &syscall.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	listener := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	filler := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0))
	if err := errors.Join(syscall.Bind(listener, target), syscall.Listen(listener, 0)); err != nil {
		return err
	}
	if err := syscall.Connect(filler, target); err != syscall.EINPROGRESS {
		return err
	}
	return nil
}
