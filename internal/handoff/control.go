package handoff

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// The control socket asks for an upgrade as SIGUSR2 does, but also tells the
// outcome. A client sends one request, and gets one answer. Both are promised,
// since the client is the next release.

type controlRequest struct {
	Command string `json:"command"`
}

type controlAnswer struct {
	PID   int    `json:"pid,omitempty"`
	Error string `json:"error,omitempty"`
}

const (
	upgradeCommand = "upgrade"
	controlTimeout = 5 * time.Second
)

// ServeControl answers the clients of l until that is closed, and they are answered.
func ServeControl(l net.Listener, upgrade func() (pid int, err error)) {
	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		conn, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // such as a lack of descriptors
			time.Sleep(100 * time.Millisecond)
		default:
			clients.Go(func() { answerControl(conn, upgrade) })
		}
	}
}

func answerControl(conn net.Conn, upgrade func() (int, error)) {
	defer conn.Close()
	var request controlRequest
	var answer controlAnswer
	_ = conn.SetReadDeadline(time.Now().Add(controlTimeout)) // The read reports any failure.
	err := json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&request)
	if err == nil && request.Command != upgradeCommand {
		err = fmt.Errorf("the running router does not know the command %q", request.Command)
	}
	if err == nil {
		answer.PID, err = upgrade()
	}
	if err != nil {
		answer.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(answer) // The client may have left.
}

// AskUpgrade has the router that listens at path upgrade itself, and returns the
// ID of its new process.
func AskUpgrade(ctx context.Context, path string) (pid int, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return 0, fmt.Errorf("cannot reach a router that upgrades in place (%w); if one of an earlier release runs, restart it", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var answer controlAnswer
	if err = json.NewEncoder(conn).Encode(controlRequest{upgradeCommand}); err == nil {
		err = json.NewDecoder(io.LimitReader(conn, maxMessage)).Decode(&answer)
	}
	if err != nil {
		return 0, fmt.Errorf("the router did not answer: %w", err)
	}
	if answer.Error != "" {
		return 0, errors.New("the old process serves on: " + answer.Error)
	}
	return answer.PID, nil
}
