//go:build !portable

package netio

import (
	"bytes"
	"errors"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/budget"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestAStalledCopyHoldsLittle(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, secure bool) {
		source, in := pair(t, secure)
		out, sink := pair(t, secure)
		go func() {
			for err := error(nil); err == nil; {
				_, err = source.Write(make([]byte, BufferSize))
			}
		}()
		copied := make(chan error)
		go func() { _, err := Copy(out, in, -1); copied <- err }()
		// The kernel would have enlarged its buffers by then.
		_, err := io.CopyN(io.Discard, sink, 32<<20)
		testkit.Must(t, err)
		testkit.Eventually(t, func() error {
			if _, stalled := out.Held(Now()); stalled < 50*time.Millisecond {
				return errors.New("it has not stalled")
			}
			return nil
		})
		Audit()
		d, _ := out.Delivery()
		sending, _ := out.Held(Now())
		if d.Unsent == 0 || d.Unsent > provenFactor*maxUnsent+2*BufferSize || sending < int64(d.Unsent) {
			t.Errorf("%d bytes are unsent, and %d charged", d.Unsent, sending)
		}
		out.Close()
		if <-copied == nil || out.meter.Bytes() != 0 {
			t.Errorf("%d bytes are still charged", out.meter.Bytes())
		}
		if _, err := io.Copy(io.Discard, sink); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("the cut output ended with %v", err)
		}
	})
}

// closeUnread closes a connection whose peer has not read what it returns.
func closeUnread(t *testing.T) (peer *Conn, sent []byte, line budget.Holding) {
	c, peer := pair(t, false)
	for d := (Delivery{}); d.Unsent < 2*measureEvery; d, _ = c.Delivery() {
		piece := bytes.Repeat([]byte{byte(len(sent) / measureEvery)}, measureEvery)
		_, err := c.Write(piece)
		testkit.Must(t, err)
		sent = append(sent, piece...)
	}
	c.Finish()
	for _, line = range CensusOfClosed(nil, Now()) {
		if line.Holder.(*drainingSocket).is(c) && line.Bytes >= 2*measureEvery {
			return peer, sent, line
		}
	}
	t.Fatal("what it has queued is not charged")
	return nil, nil, line
}

func (s *drainingSocket) is(c *Conn) bool {
	draining.mu.Lock()
	defer draining.mu.Unlock()
	return s.conn == c
}

func TestAClosedConnectionIsChargedUntilItHasDrained(t *testing.T) {
	peer, sent, line := closeUnread(t)
	if got, err := io.ReadAll(peer); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes came, and %v", len(got), len(sent), err)
	}
	testkit.Eventually(t, func() error {
		if !line.Holder.(*drainingSocket).is(nil) {
			return errors.New("it is still open")
		}
		return nil
	})
}

func TestAClosedConnectionCanBeShed(t *testing.T) {
	peer, _, line := closeUnread(t)
	line.Holder.Shed(0)
	_, err := io.ReadAll(peer)
	wantError(t, err, syscall.ECONNRESET)
}
