package handoff

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Port says what to listen on, as for [net.Listen].
type Port struct {
	Network string `json:"network"`
	Address string `json:"address"`
	// Purpose tells apart the ports whose number the kernel chooses.
	Purpose string `json:"purpose"`
}

// number is empty for a Unix socket.
func (p Port) number() string {
	_, number, _ := net.SplitHostPort(p.Address)
	return number
}

func (p Port) matches(other Port) bool {
	return p.Network == other.Network && p.Address == other.Address && (p.number() != "0" || p.Purpose == other.Purpose)
}

// socket is a listener that was opened here. Its user closes it without a word.
type socket struct {
	Port
	control func(func(fd int) error) error
	// traffic is nil for a listener of package net, which its user neither accepts
	// from before the take-over nor drains.
	traffic *netio.Listener
	// datagrams is nil unless it is a UDP socket.
	datagrams *Datagrams
}

func (s *socket) closed() bool { return s.control(func(int) error { return nil }) != nil }

func (s *socket) setShared(shared bool) {
	if s.traffic != nil {
		s.traffic.SetShared(shared)
	}
	if s.datagrams != nil && shared {
		s.datagrams.retire()
	}
}

func (s *socket) takeOver() {
	s.setShared(false)
	s.allowOverlap(false)
	if s.traffic != nil {
		s.traffic.Resume()
	}
}

// allowOverlap lets the same user bind this port's number under a wider or a
// narrower address, as a change of the bind address calls for.
func (s *socket) allowOverlap(allowed bool) {
	_ = s.control(func(fd int) error { return setReusePort(fd, allowed) }) // The bind reports the failure.
}

func setReusePort(fd int, on bool) error {
	value := 0
	if on {
		value = 1
	}
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, value)
}

// Listen returns a listener for traffic. While an old process still serves, it
// is that one's socket if it has such a one, and is paused until the take-over.
func (p *Process) Listen(port Port) (*netio.Listener, error) {
	p.asking.Lock()
	defer p.asking.Unlock()
	fd, inherited, err := p.obtain(port)
	if err != nil {
		return nil, err
	}
	l, err := netio.Adopt(fd)
	if err != nil {
		return nil, err
	}
	if l.SetShared(inherited); p.predecessor != nil {
		l.Pause()
	}
	p.register(&socket{Port: port, control: l.Control, traffic: l})
	return l, nil
}

// ListenNet is Listen for a server of the standard library. The caller accepts
// nothing while the process is [Process.Inheriting].
func (p *Process) ListenNet(port Port) (net.Listener, error) {
	p.asking.Lock()
	defer p.asking.Unlock()
	fd, _, err := p.obtain(port)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), port.Address)
	defer file.Close()
	l, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	p.register(&socket{Port: port, control: func(f func(int) error) error { return control(l.(syscall.Conn), f) }})
	return l, nil
}

func (p *Process) register(s *socket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sockets = append(slices.DeleteFunc(p.sockets, (*socket).closed), s)
}

// obtain returns the descriptor of a listening socket. It needs p.asking.
func (p *Process) obtain(port Port) (fd int, inherited bool, err error) {
	fds, answer, err := p.obtainAll(port)
	if err != nil {
		return 0, false, err
	}
	closeAll(fds[1:])
	return fds[0], answer.Type == socketMessage, nil
}

// obtainAll also returns what came with the socket, if it is inherited.
func (p *Process) obtainAll(port Port) (fds []int, answer message, err error) {
	if l := p.predecessor; l != nil {
		if err = l.send(message{Type: wantMessage, Port: &port}); err == nil {
			answer, fds, err = l.expect(socketMessage)
		}
		if err != nil {
			return nil, answer, fmt.Errorf("cannot ask the old process for its socket: %w", err)
		}
		if len(fds) > 0 {
			return fds, answer, nil
		}
	}
	// A router that has just been stopped refuses clients a moment before it lets go.
	for end := time.Now().Add(2 * netio.HandshakeTime); ; time.Sleep(10 * time.Millisecond) {
		if fd, err := bind(port, answer.Overlaps); p.serving || !errors.Is(err, syscall.EADDRINUSE) || time.Now().After(end) {
			return []int{fd}, message{}, err
		}
	}
}

func bind(port Port, overlap bool) (fd int, err error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	if overlap {
		config.Control = func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) { _ = setReusePort(int(fd), true) }) // The bind reports the failure.
		}
	}
	if strings.HasPrefix(port.Network, "udp") {
		return bindDatagrams(&config, port)
	}
	if port.Network == "unix" {
		_ = os.Remove(port.Address) // As above.
	}
	bound, err := config.Listen(context.Background(), port.Network, port.Address)
	if err != nil {
		return 0, err
	}
	defer bound.Close()
	if local, ok := bound.(*net.UnixListener); ok {
		if err := os.Chmod(port.Address, 0o600); err != nil {
			return 0, err
		}
		local.SetUnlinkOnClose(false)
	}
	return duplicate(bound.(syscall.Conn))
}

func duplicate(c syscall.Conn) (fd int, err error) {
	err = control(c, func(old int) (err error) {
		fd, err = unix.FcntlInt(uintptr(old), unix.F_DUPFD_CLOEXEC, 0)
		return os.NewSyscallError("fcntl", err)
	})
	return fd, err
}

// loan is what one upgrade has done to the sockets.
type loan struct{ lent, overlapped []*socket }

// lend answers the new process's wish for a port.
func (p *Process) lend(l *link, want Port, loan *loan) error {
	p.mu.Lock()
	open := slices.DeleteFunc(slices.Clone(p.sockets), (*socket).closed)
	p.mu.Unlock()
	answer := message{Type: socketMessage}
	for _, s := range open {
		if s.matches(want) && !slices.Contains(loan.lent, s) {
			if loan.lent = append(loan.lent, s); s.datagrams != nil {
				return s.datagrams.lend(l)
			}
			return s.control(func(fd int) error { return l.send(answer, fd) })
		}
	}
	for _, s := range open {
		if number := want.number(); number == s.number() && number != "0" && number != "" &&
			s.Address != want.Address && !slices.Contains(loan.lent, s) {
			s.allowOverlap(true)
			answer.Overlaps, loan.overlapped = true, append(loan.overlapped, s)
		}
	}
	return l.send(answer)
}

// RefuseDials has the ports for traffic refuse new clients, but for those that a
// successor shares.
func (p *Process) RefuseDials(log *zap.Logger) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.sockets {
		if s.traffic == nil {
			continue
		}
		if err := s.traffic.RefuseDials(); err != nil && !errors.Is(err, net.ErrClosed) && !errors.Is(err, errors.ErrUnsupported) {
			log.Warn("clients that connect just as this port closes will be reset", zap.Stringer("address", s.traffic.Addr()), zap.Error(err))
		}
	}
}
