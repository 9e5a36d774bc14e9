package testkit

import (
	"testing"

	"go.uber.org/goleak"
)

// Main runs a package's tests, and then fails if a goroutine is left over.
//
//	func TestMain(m *testing.M) { testkit.Main(m) }
func Main(m *testing.M, more ...goleak.Option) {
	goleak.VerifyTestMain(m, append(more,
		// A test's own server lingers for half a second after a body that it has not read.
		goleak.IgnoreAnyFunction("net/http.(*conn).closeWriteAndWait"),
		// The pollers last as long as the process.
		goleak.IgnoreAnyFunction("github.com/zonerouter/zonerouter/internal/wire/netio.(*poller).run"),
	)...)
}
