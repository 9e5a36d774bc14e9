// Package handoff opens the router's listening sockets, and passes them from one
// process to the next, so that an upgrade refuses no client.
//
//	old process                         new process
//	Upgrade ── starts the binary ─────▶ Join
//	        ◀─ want, for each port ──── Listen
//	        ── socket ────────────────▶ (paused: the old one still serves alone)
//	        ◀─ ready ────────────────── TakeOver
//	drains  ── go ────────────────────▶ accepts
//
// Until "go" nothing has changed for clients, so any failure leaves the old
// process as it was. Afterwards their link is a lifeline. The serving process
// holds that of every old one, which is how it limits their number and stops them.
//
// The two sides are different releases, so the messages are promised like a file format.
package handoff

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"

	"go.uber.org/zap"
)

// linkVariable gives a new process the descriptor of its link to the old one.
const linkVariable = "ZONEROUTER_HANDOFF_FD"

// Process is this process's place in the line of a router's processes. Its
// methods may be called from any goroutine.
type Process struct {
	log *zap.Logger
	// path is the binary that an upgrade starts. Without one there are no upgrades.
	path   string
	first  bool
	legacy json.RawMessage
	orders chan Order

	// asking is held while sockets are opened, since that talks to the predecessor.
	asking      sync.Mutex
	predecessor *link // nil once this process has taken over
	serving     bool

	mu        sync.Mutex
	sockets   []*socket
	elders    []*elder // the oldest first
	successor *lifeline
	stopAsked bool
}

// Embedded returns the Process of a router inside another program, which only
// opens sockets.
func Embedded() *Process { return &Process{log: zap.NewNop()} }

// inherited is the link that this process was started with, if any.
var inherited = sync.OnceValues(func() (*link, error) {
	text := os.Getenv(linkVariable)
	if text == "" {
		return nil, nil
	}
	fd, err := strconv.Atoi(text)
	if err == nil {
		err = os.Unsetenv(linkVariable)
	}
	if err != nil {
		return nil, err
	}
	return newLink(fd)
})

// Join returns the Process of a program that is nothing but a router. It is called once.
func Join(log *zap.Logger) (*Process, error) {
	p := &Process{log: cmp.Or(log, zap.NewNop()), orders: make(chan Order, 16)}
	var err error
	if p.predecessor, err = inherited(); err != nil {
		return nil, fmt.Errorf("%s is for the router's own use in an upgrade: %w", linkVariable, err)
	}
	if p.first = p.predecessor == nil; p.first {
		p.path = ownPath()
		return p, nil
	}
	hello, _, err := p.predecessor.expect(helloMessage)
	if err != nil {
		return nil, fmt.Errorf("cannot hear the old process: %w", err)
	}
	if hello.Version != protocolVersion {
		return nil, fmt.Errorf("the old process hands over in version %d, and this one in version %d; restart the router", hello.Version, protocolVersion)
	}
	p.path, p.legacy = hello.Path, hello.Legacy
	return p, nil
}

// ownPath returns the path that this program was started by. It follows no
// symbolic link, so that an upgrade may change one.
func ownPath() string {
	resolved, _ := os.Executable() // Without it there are no upgrades.
	given, err := exec.LookPath(os.Args[0])
	if err == nil {
		given, err = filepath.Abs(given)
	}
	running, _ := os.Stat(resolved)
	if named, _ := os.Stat(given); err == nil && os.SameFile(named, running) {
		return given
	}
	return resolved
}

// ReportFailure tells the process that has started this one, if it still waits,
// why nothing will come of that.
func ReportFailure(cause error) {
	if l, _ := inherited(); l != nil && !l.settled.Load() {
		_ = l.send(message{Type: failedMessage, Error: cause.Error()}) // It also sees this process end.
	}
}

// Legacy returns what the old process has left for this one, or nil.
func (p *Process) Legacy() json.RawMessage { return p.legacy }

// Upgradable reports whether the process can replace itself.
func (p *Process) Upgradable() bool { return p.path != "" }

// Inheriting reports whether an old process still serves in this one's place.
func (p *Process) Inheriting() bool {
	p.asking.Lock()
	defer p.asking.Unlock()
	return p.predecessor != nil
}

// TakeOver says that the router is ready. When it returns nil, the sockets are
// this process's own, and at most maxOld old processes are left to drain.
func (p *Process) TakeOver(maxOld int) error {
	p.asking.Lock()
	defer p.asking.Unlock()
	l := p.predecessor
	if l == nil {
		p.serving = true
		return nil
	}
	if err := l.send(message{Type: readyMessage}); err != nil {
		return fmt.Errorf("cannot reach the old process: %w", err)
	}
	answer, fds, err := l.expect(goMessage)
	if err == nil && len(answer.Elders) != len(fds)+1 {
		closeAll(fds)
		err = errors.New("it passed too few descriptors")
	}
	if err != nil {
		return fmt.Errorf("the old process did not hand over: %w", err)
	}
	l.settled.Store(true)
	p.predecessor, p.serving = nil, true

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.sockets {
		s.takeOver()
	}
	p.adoptElders(answer.Elders, fds, l, maxOld)
	return nil
}

// Ready tells systemd that the service has started. A successor's start is
// reported by the process that it replaces.
func (p *Process) Ready() {
	if p.first {
		p.notify("READY=1")
	}
}
