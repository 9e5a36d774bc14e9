//go:build !race

// The race detector makes sync.Pool lose entries, and so spreads lines over every shard's buffer.

package observe_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/zonerouter/zonerouter/internal/observe/accesslog"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

func TestAnExchangeAllocatesNothing(t *testing.T) {
	o := newObserver(t, accesslog.Config{
		JSON: os.DevNull, SyslogAddress: filepath.Join(t.TempDir(), "nobody"),
		RequestHeaders: []accesslog.Capture{{Name: "Host", MaxLength: 64}}, Cookie: accesslog.Capture{Name: "a", MaxLength: 9},
	})
	r, response := usualExchange(), new(message.Response)
	// Buffers grow at first, which the average rounds away.
	if n := testing.AllocsPerRun(5000, func() { observeOne(o, r, response) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
