package files

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// running is a Source on the folder "m", and its sink.
type running struct {
	*Source
	t       *testing.T
	batches chan []object.Event
	synced  chan struct{}
	logs    *observer.ObservedLogs
}

func (r *running) Apply(events ...object.Event) { r.batches <- events }
func (r *running) Synced()                      { close(r.synced) }

func run(t *testing.T) *running {
	core, logs := observer.New(zap.WarnLevel)
	s, err := Open(Config{Paths: []string{"m"}, Log: zap.New(core)})
	testkit.Must(t, err)
	r := &running{s, t, make(chan []object.Event, 100), make(chan struct{}), logs}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() { defer close(done); s.Run(ctx, r) }()
	t.Cleanup(func() { cancel(); <-done })
	<-r.synced
	return r
}

// want checks the very next batch, so that a needless event fails a test too.
func (r *running) want(want string) []object.Event {
	r.t.Helper()
	select {
	case events := <-r.batches:
		if got := summary(events); got != want {
			r.t.Fatalf("got %s\nwant %s", got, want)
		}
		return events
	case <-time.After(rescanInterval / 2):
		r.t.Fatalf("no events; want %s", want)
		return nil
	}
}

func (r *running) wantLogged(text string) {
	r.t.Helper()
	testkit.Eventually(r.t, func() error {
		if r.logs.FilterMessageSnippet(text).Len() == 0 {
			return os.ErrNotExist
		}
		return nil
	})
}

func join(docs ...string) string { return strings.Join(docs, "---\n") }

func TestOnlyChangedObjectsBecomeEvents(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.WriteFile(t, "m/a.yaml", join(route("a", "a.test"), route("b", "b.test"), route("c", "c.test")))
	r := run(t)
	r.want("Route default/a a.test, Route default/b b.test, Route default/c c.test")
	testkit.WriteFile(t, "m/a.yaml", join("# a comment\n"+route("a", "a.test"), route("b", "new.test"), route("c", "c.test")))
	if e := r.want("Route default/b new.test")[0]; e.Origin.String() != "m/a.yaml:9" {
		t.Errorf("origin %s", e.Origin)
	}
	testkit.WriteFile(t, "m/a.yaml", join(route("c", "c.test"), route("b", "new.test")))
	r.want("-Route default/a")
	testkit.Must(t, os.Rename("m/a.yaml", "m/z.yaml"))
	r.want("Route default/c c.test, Route default/b new.test")
	testkit.Must(t, os.Remove("m/z.yaml"))
	r.want("-Route default/c, -Route default/b")
	if r.logs.Len() > 0 {
		t.Errorf("logged %v", r.logs.All())
	}
}

func TestFileWrittenInPlaceIsNeverSeenEmpty(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.WriteFile(t, "m/a.yaml", route("a", "a.test"))
	r := run(t)
	r.want("Route default/a a.test")
	testkit.Must(t, os.WriteFile("m/a.yaml", []byte(route("a", "b.test")), 0o600))
	r.want("Route default/a b.test")
}

func TestBrokenEditKeepsWhatWasGood(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.WriteFile(t, "m/a.yaml", join(route("a", "a.test"), route("b", "b.test")))
	r := run(t)
	r.want("Route default/a a.test, Route default/b b.test")
	testkit.WriteFile(t, "m/a.yaml", join(route("a", "lost.test"), "b: [\n"))
	r.wantLogged("last good contents stay in use")
	testkit.WriteFile(t, "m/a.yaml", join(route("a", "new.test"), route("b", "lost.test", "  path: x")))
	r.want("Route default/a new.test")
	if got := messages(r.Problems()); !strings.HasPrefix(got, "m/a.yaml:14: error: Route default/b is refused") {
		t.Errorf("got %s", got)
	}
	testkit.WriteFile(t, "m/a.yaml", route("a", "new.test"))
	r.want("-Route default/b")
	if got := r.Problems(); got != nil {
		t.Errorf("got %s", messages(got))
	}
}

func TestFirstPathWins(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.WriteFile(t, "m/b.yaml", route("x", "b.test"))
	r := run(t)
	r.want("Route default/x b.test")
	testkit.WriteFile(t, "m/a.yaml", route("x", "a.test"))
	r.want("Route default/x a.test")
	r.wantLogged("in m/b.yaml is ignored: it is also defined at m/a.yaml:1")
	testkit.Must(t, os.Remove("m/a.yaml"))
	r.want("Route default/x b.test")
}

func TestFoldersComeAndGo(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.Must(t, os.Mkdir("m", 0o700))
	r := run(t)
	testkit.WriteFile(t, "m/new/deep/a.yaml", route("a", "a.test"))
	r.want("Route default/a a.test")
	testkit.WriteFile(t, "m/new/deep/a.yaml", route("a", "b.test"))
	r.want("Route default/a b.test")
	testkit.Must(t, os.Rename("m/new", "elsewhere"))
	r.want("-Route default/a")
	testkit.Must(t, os.Remove("m"))
	r.wantLogged("no longer exists")
	testkit.Must(t, os.Rename("elsewhere", "m"))
	r.want("Route default/a b.test")
	testkit.WriteFile(t, "m/deep/a.yaml", route("a", "c.test"))
	r.want("Route default/a c.test")
}

func TestConfigMapSwapIsOneChange(t *testing.T) {
	t.Chdir(t.TempDir())
	publish := func(version string) {
		testkit.WriteFile(t, "m/.."+version+"/a.yaml", route("a", version))
		testkit.WriteFile(t, "m/.."+version+"/b.yaml", route("b", version))
		testkit.Must(t, os.Symlink(".."+version, "m/..data_tmp"))
		testkit.Must(t, os.Rename("m/..data_tmp", "m/..data"))
	}
	publish("v1")
	testkit.Must(t, os.Symlink("..data/a.yaml", "m/a.yaml"))
	testkit.Must(t, os.Symlink("..data/b.yaml", "m/b.yaml"))
	r := run(t)
	r.want("Route default/a v1, Route default/b v1")
	publish("v2")
	testkit.Must(t, os.RemoveAll("m/..v1"))
	r.want("Route default/a v2, Route default/b v2")
	publish("v3")
	r.want("Route default/a v3, Route default/b v3")
}

func TestPipeIsReadOnceAndDoesNotHoldUpTheEnd(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.Must(t, syscall.Mkfifo("m", 0o600))
	s, err := Open(Config{Paths: []string{"m"}})
	testkit.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s.Run(ctx, nil)
	testkit.Must(t, os.WriteFile("m", nil, 0o600)) // This ends the read that was left behind.
	testkit.Must(t, os.Remove("m"))

	testkit.Must(t, syscall.Mkfifo("m", 0o600))
	go os.WriteFile("m", []byte(route("a", "a.test")), 0o600) //nolint:errcheck // The event shows that it worked.
	r := run(t)
	r.want("Route default/a a.test")
	if changes := r.rescan(); changes != nil {
		t.Errorf("got %s", summary(unpack(changes)))
	}
}
