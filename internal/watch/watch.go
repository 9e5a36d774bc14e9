// Package watch tells when files and folders change, however that is done: by
// writing in place, by renaming over them, or by swapping a symbolic link on
// the way to them, as the kubelet does for ConfigMaps and Secrets.
//
// The kernel watches inodes, and all but the first of these replace the inode.
// So a path is traced to the folder entries that it depends on, and their
// folders are watched. After each change it is traced again.
//
//	w, err := watch.New(certFile, keyFile) // before the first read
//	load()
//	go w.Run(ctx, func([]string) { load() })
package watch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/zonerouter/zonerouter/internal/pause"
)

const (
	// Quiet is how long a file must be left alone after it was written in
	// place or removed, since it may be incomplete or about to return.
	Quiet = 100 * time.Millisecond
	// settle is the wait after an entry appears. A file that was renamed into
	// place looks like one that is being created, until the first write follows.
	settle = 2 * time.Millisecond
)

// Watcher watches a set of paths, which need not exist. A folder is watched
// with its entries, but not with theirs. Its methods may be called from any
// goroutine, and from the callback of Run.
type Watcher struct {
	kernel *fsnotify.Watcher
	wake   chan struct{}

	mu     sync.Mutex
	traces map[string]trace
	// byEntry and byFolder lead from real paths to the watched ones.
	byEntry, byFolder index
	// users counts the traces that need each of the kernel's watches.
	users map[string]int
	// due says when each changed path is to be reported.
	due map[string]time.Time
}

// New starts watching paths; empty ones are skipped. Changes from now on are
// kept for [Watcher.Run]. The caller must call Run or Close.
func New(paths ...string) (*Watcher, error) {
	kernel, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("cannot watch files (on Linux, see fs.inotify.max_user_instances): %w", err)
	}
	w := &Watcher{
		kernel: kernel, wake: make(chan struct{}, 1),
		traces: map[string]trace{}, byEntry: index{}, byFolder: index{},
		users: map[string]int{}, due: map[string]time.Time{},
	}
	if err := w.Set(paths...); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Close stops watching and ends Run.
func (w *Watcher) Close() { w.kernel.Close() }

// Set replaces the watched paths; empty ones are skipped.
func (w *Watcher) Set(paths ...string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	var errs []error
	wanted := map[string]bool{}
	for _, path := range paths {
		if path != "" {
			wanted[path] = true
			errs = append(errs, w.add(path))
		}
	}
	for path := range w.traces {
		if !wanted[path] {
			w.remove(path)
		}
	}
	return errors.Join(errs...)
}

// Add watches one more path.
func (w *Watcher) Add(path string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.add(path)
}

// Remove stops watching a path, if it is watched.
func (w *Watcher) Remove(path string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(path)
}

// Again reports path once more after [Quiet], for a reader that caught it
// being written.
func (w *Watcher) Again(path string) {
	w.mu.Lock()
	w.schedule(path, Quiet)
	w.mu.Unlock()
	pause.Wake(w.wake)
}

// Run calls changed with the paths that may have changed: watched ones as they
// were given, and entries joined to their watched folder. If the kernel loses
// events, that is every watched path. Run closes w and returns when ctx ends.
func (w *Watcher) Run(ctx context.Context, changed func(paths []string)) {
	defer w.Close()
	timer := time.NewTimer(0)
	defer timer.Stop()
	var armed time.Time // when timer fires; zero if it is stopped
	arm := func(at time.Time) {
		if !at.IsZero() && (armed.IsZero() || at.Before(armed)) {
			armed = at
			timer.Reset(time.Until(at))
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case event, ok := <-w.kernel.Events:
			if !ok {
				return
			}
			arm(w.note(event))
		case _, ok := <-w.kernel.Errors:
			if !ok {
				return
			}
			arm(w.noteAll())
		case <-w.wake:
			arm(time.Now())
		case <-timer.C:
			armed = time.Time{}
			ripe, next := w.takeRipe()
			if len(ripe) > 0 {
				changed(ripe)
			}
			arm(next)
		}
	}
}

// note schedules the paths that event concerns, and returns the earliest time
// at which they can be due.
func (w *Watcher) note(event fsnotify.Event) time.Time {
	name := filepath.Clean(event.Name)
	wait := Quiet
	if event.Op == fsnotify.Create {
		if info, err := os.Lstat(name); err == nil && (!info.Mode().IsRegular() || info.Size() > 0) {
			wait = settle
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for path := range w.byEntry[name] {
		w.schedule(path, wait)
	}
	for path := range w.byFolder[filepath.Dir(name)] {
		w.schedule(filepath.Join(path, filepath.Base(name)), wait)
	}
	return time.Now().Add(wait)
}

func (w *Watcher) noteAll() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	for path := range w.traces {
		w.schedule(path, Quiet)
	}
	return time.Now().Add(Quiet)
}

// schedule never shortens a wait: an editor that moves a file away and creates
// it anew has yet to write it.
func (w *Watcher) schedule(path string, wait time.Duration) {
	if at := time.Now().Add(wait); at.After(w.due[path]) {
		w.due[path] = at
	}
}

// takeRipe returns the paths that are due, and when the next one is.
func (w *Watcher) takeRipe() (ripe []string, next time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for _, path := range slices.Sorted(maps.Keys(w.due)) {
		if at := w.due[path]; at.After(now) {
			if next.IsZero() || at.Before(next) {
				next = at
			}
			continue
		}
		delete(w.due, path)
		ripe = append(ripe, path)
		if _, watched := w.traces[path]; watched && w.add(path) != nil {
			// What the kernel will not watch is polled until it does.
			w.schedule(path, time.Second)
			if next.IsZero() {
				next = w.due[path]
			}
		}
	}
	return ripe, next
}

// add traces path, again if need be, and watches what it now depends on.
func (w *Watcher) add(path string) error {
	for {
		t := follow(path)
		var errs []error
		for _, folder := range t.folders() {
			w.users[folder]++
			// The folder may be a new inode under an old name, so always ask.
			if err := w.kernel.Add(folder); err != nil && !errors.Is(err, fs.ErrNotExist) && t.needs(folder, err) {
				errs = append(errs, fmt.Errorf("cannot watch %s (on Linux, see fs.inotify.max_user_watches): %w", folder, err))
			}
		}
		w.remove(path)
		w.traces[path] = t
		for _, entry := range t.triggers() {
			w.byEntry.add(entry, path)
		}
		if t.folder != "" {
			w.byFolder.add(t.folder, path)
		}
		// A change between tracing and watching raised no event.
		if again := follow(path); again.folder == t.folder && slices.Equal(again.entries, t.entries) {
			return errors.Join(errs...)
		}
	}
}

func (w *Watcher) remove(path string) {
	t := w.traces[path]
	delete(w.traces, path)
	for _, entry := range t.triggers() {
		w.byEntry.remove(entry, path)
	}
	w.byFolder.remove(t.folder, path)
	for _, folder := range t.folders() {
		if w.users[folder]--; w.users[folder] == 0 {
			delete(w.users, folder)
			_ = w.kernel.Remove(folder) // It fails if the folder has gone, and its watch with it.
		}
	}
}

// index maps a real path to a set of watched ones.
type index map[string]map[string]struct{}

func (x index) add(key, path string) {
	if x[key] == nil {
		x[key] = map[string]struct{}{}
	}
	x[key][path] = struct{}{}
}

func (x index) remove(key, path string) {
	if delete(x[key], path); len(x[key]) == 0 {
		delete(x, key)
	}
}
