package watch

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func write(t *testing.T, path, text string) {
	t.Helper()
	testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Must(t, os.WriteFile(path, []byte(text), 0o600))
}

// start watches path. The function that it returns waits until file is
// reported while it holds text, or is missing if text is empty.
func start(t *testing.T, path string) (*Watcher, func(file, text string)) {
	w, err := New(path)
	testkit.Must(t, err)
	type report struct{ file, text string }
	reports := make(chan report, 1000)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.Run(ctx, func(paths []string) {
			for _, file := range paths {
				text, _ := os.ReadFile(file)
				reports <- report{file, string(text)}
			}
		})
	}()
	t.Cleanup(func() { cancel(); <-done })
	return w, func(file, text string) {
		t.Helper()
		for timeout := time.After(20 * time.Second); ; {
			select {
			case r := <-reports:
				if r == (report{file, text}) {
					return
				}
			case <-timeout:
				t.Fatalf("%s was not reported with %q", file, text)
			}
		}
	}
}

func TestFileIsFollowedThroughEveryKindOfEdit(t *testing.T) {
	t.Chdir(t.TempDir())
	const file = "conf/deep/a"
	_, want := start(t, file)
	write(t, file, "created with its folders")
	want(file, "created with its folders")
	for _, text := range []string{"renamed", "renamed again"} {
		write(t, "new", text)
		testkit.Must(t, os.Rename("new", file))
		want(file, text)
	}
	write(t, file, "in place")
	want(file, "in place")
	testkit.Must(t, os.Remove(file))
	want(file, "")
	write(t, "next/a", "folder replaced")
	testkit.Must(t, os.Rename("conf/deep", "old"))
	testkit.Must(t, os.Rename("next", "conf/deep"))
	want(file, "folder replaced")
	write(t, file, "in the new folder")
	want(file, "in the new folder")
}

func TestKubeletSwap(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "..v1/a", "..v1")
	testkit.Must(t, os.Symlink("..v1", "..data"))
	testkit.Must(t, os.Symlink("..data/a", "a"))
	w, want := start(t, "a")
	old := "..v1"
	for _, version := range []string{"..v2", "..v3"} {
		write(t, version+"/a", version)
		testkit.Must(t, os.Symlink(version, "..data_tmp"))
		testkit.Must(t, os.Rename("..data_tmp", "..data"))
		testkit.Must(t, os.RemoveAll(old))
		want("a", version)
		old = version
	}
	testkit.Must(t, w.Set())
	if left := w.kernel.WatchList(); len(left) > 0 {
		t.Errorf("still watched: %v", left)
	}
}

func TestFolderReportsItsEntries(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.Must(t, os.Mkdir("real", 0o700))
	testkit.Must(t, os.Symlink("real", "link"))
	w, want := start(t, "link")
	write(t, "real/a", "one")
	want("link/a", "one")
	w.Again("link/other")
	want("link/other", "")
}

func TestLoopOfLinksEnds(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	testkit.Must(t, err)
	loop := filepath.Join(dir, "loop")
	testkit.Must(t, os.Symlink("loop", loop))
	if got := follow(loop); got.folder != "" || !slices.Contains(got.entries, loop) {
		t.Errorf("got %+v", got)
	}
}
