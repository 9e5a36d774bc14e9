package netio

import (
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/zonerouter/zonerouter/internal/budget"
)

// The kernel enlarges a receive buffer that is drained quickly, as each is at the
// start of a transfer. Should the transfer stall, a near sender then fills
// megabytes that it never needed. So a near peer gets a fixed buffer, which
// carries nearRate over its path, and only a far one is left to the kernel.
const (
	nearRate   = 625 // bytes in a microsecond: 5 Gbit/s
	leastInput = 192 << 10
)

// largestInput returns the most that is worth asking for. Beyond rmem_max the
// kernel would grant less, and beyond tcp_rmem more than it ever does unasked.
var largestInput = sync.OnceValue(func() int {
	return min(lastNumber("/proc/sys/net/core/rmem_max"), lastNumber("/proc/sys/net/ipv4/tcp_rmem")/2)
})

// lastNumber returns zero if the file has none.
func lastNumber(path string) int {
	text, _ := os.ReadFile(path)
	words := strings.Fields("0 " + string(text))
	n, _ := strconv.Atoi(words[len(words)-1])
	return n
}

// boundInput is called when a socket has shown that it receives much, and again
// with a factor when it is proven.
func boundInput(fd, factor int) error {
	var info unix.TCPInfo
	if err := sysGetOption(fd, unix.IPPROTO_TCP, unix.TCP_INFO, &info); err != nil {
		return err
	}
	size := max(leastInput, nearRate*int(info.Min_rtt))
	if info.Min_rtt == 0 || size > largestInput() {
		return nil
	}
	size = min(max(size, factor*leastInput), largestInput())
	var present int32
	if err := sysGetOption(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, &present); err != nil {
		return err
	}
	// The kernel doubles what it is given, for its overhead. A window that has been
	// offered cannot be taken back, so the buffer never shrinks.
	if size < int(present)/2 || budget.Reached(budget.Shrinking) {
		size = int(present) / 2
	}
	if err := sysSetOption(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, int32(size)); err != nil {
		return err
	}
	// Only the kernel's own tuning would raise this.
	return sysSetTCP(fd, unix.TCP_WINDOW_CLAMP, int32(2*size))
}
