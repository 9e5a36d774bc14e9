package handoff

import (
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// supervised reports whether systemd can be told of a new main process. It cannot
// from a container, even one that is given its socket.
func supervised() bool { return os.Getenv("NOTIFY_SOCKET") != "" && os.Getpid() != 1 }

// notify reports the state of a service of Type=notify; see sd_notify(3).
func (p *Process) notify(lines ...string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" || p.orders == nil { // An embedded router is not the service.
		return
	}
	conn, err := net.Dial("unixgram", socket)
	if err == nil {
		defer conn.Close()
		_ = conn.SetWriteDeadline(time.Now().Add(5 * time.Second)) // The write reports any failure.
		_, err = conn.Write([]byte(strings.Join(lines, "\n")))
	}
	if err != nil {
		p.log.Warn("cannot notify systemd", zap.Error(err))
	}
}

// monotonicTime is what Type=notify-reload wants with RELOADING=1.
func monotonicTime() string {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // That clock always exists.
	return "MONOTONIC_USEC=" + strconv.FormatInt(now.Nano()/1000, 10)
}
