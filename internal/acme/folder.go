package acme

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/statedir"
)

const (
	folderName = "acme"
	// rescanPause bounds how long the work of another process goes unseen: of the
	// old one in an upgrade, or of somebody who removes a file.
	rescanPause = 2 * time.Second
)

// Folder is the [Store] of a router that stands alone.
type Folder struct {
	dir *statedir.Dir

	mu sync.Mutex
	// deliver is nil unless it is watched, and seen has the versions that it was given.
	deliver func([]Entry)
	seen    map[string]string
}

// NewFolder returns the store within a state folder, which may be nil.
func NewFolder(dir *statedir.Dir) *Folder { return &Folder{dir: dir, seen: map[string]string{}} }

func fileOf(name string) string { return folderName + "/" + name + ".json" }

func (f *Folder) version(name string) string {
	if f.dir == nil {
		return ""
	}
	info, err := os.Lstat(f.dir.Path(fileOf(name)))
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.ModTime().UnixNano(), info.Size())
}

func (f *Folder) read(name string) Entry {
	e := Entry{Name: name, Version: f.version(name)}
	if e.Version != "" {
		e.Record, e.Err = statedir.Load[Record](f.dir, fileOf(name))
	}
	return e.checked(fileOf(name))
}

func (f *Folder) names() (names []string, err error) {
	if f.dir == nil {
		return nil, nil
	}
	files, err := os.ReadDir(f.dir.Path(folderName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		if name, ok := strings.CutSuffix(file.Name(), ".json"); ok {
			names = append(names, name)
		}
	}
	return names, err
}

// List implements [Store].
func (f *Folder) List(context.Context) (entries []Entry, err error) {
	names, err := f.names()
	for _, name := range names {
		entries = append(entries, f.read(name))
	}
	return entries, err
}

// Watch implements [Store].
func (f *Folder) Watch(ctx context.Context, deliver func([]Entry), listed func(error)) {
	for ctx.Err() == nil {
		f.mu.Lock()
		names, err := f.names()
		for name := range f.seen {
			names = append(names, name)
		}
		f.deliver = deliver
		f.report(names...)
		f.mu.Unlock()
		listed(err)
		pause.For(ctx, rescanPause)
	}
}

// report delivers those of the records that have changed.
func (f *Folder) report(names ...string) {
	if f.deliver == nil {
		return
	}
	var changed []Entry
	for _, name := range names {
		if f.version(name) == f.seen[name] {
			continue
		}
		e := f.read(name)
		if changed, f.seen[name] = append(changed, e), e.Version; e.Version == "" {
			delete(f.seen, name)
		}
	}
	if changed != nil {
		f.deliver(changed)
	}
}

// Get implements [Store].
func (f *Folder) Get(_ context.Context, name string) (Entry, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.read(name), nil
}

// Put implements [Store].
func (f *Folder) Put(_ context.Context, e Entry) (string, error) {
	e.Record.Format = format
	return f.write(e, func() error { return statedir.Save(f.dir, fileOf(e.Name), e.Record) })
}

// Delete implements [Store].
func (f *Folder) Delete(_ context.Context, e Entry) error {
	_, err := f.write(e, func() error { return os.Remove(f.dir.Path(fileOf(e.Name))) })
	return err
}

func (f *Folder) write(e Entry, do func() error) (version string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.report(e.Name)
	if f.dir.Frozen() || f.version(e.Name) != e.Version {
		return "", errConflict
	}
	err = do()
	return f.version(e.Name), err
}

// mirror makes the folder's copy of a record that is kept elsewhere.
func (f *Folder) mirror(e Entry) error {
	switch {
	case f.dir.Frozen():
		return nil
	case e.Record.Chain != "":
		r := e.Record
		return statedir.Save(f.dir, fileOf(e.Name), Record{Format: format, Directory: r.Directory, Tenant: r.Tenant, Host: r.Host, Chain: r.Chain, Key: r.Key})
	case f.version(e.Name) != "":
		return os.Remove(f.dir.Path(fileOf(e.Name)))
	}
	return nil
}
