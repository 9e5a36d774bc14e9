package netio

import (
	"errors"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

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
