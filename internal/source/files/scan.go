package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/watch"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// kubeletLink is the link through which all of a mounted ConfigMap's files are
// replaced at once.
const kubeletLink = "..data"

func (s *Source) rescan() []change { return s.refresh(s.roots, false) }

// refresh brings paths up to date. Unless a file is known to be touched, it is
// read only if its size, time or inode differ.
func (s *Source) refresh(paths []string, touched bool) []change {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, path := range paths {
		if filepath.Base(path) == kubeletLink && !s.isRoot(path) {
			path = filepath.Dir(path)
		}
		// A late report may concern a folder that is no longer read.
		if s.isRoot(path) || s.folders[filepath.Dir(path)] != nil {
			s.visit(path, touched)
		}
	}
	// A file's new name is reported before the loss of its old one, which must
	// not look like the same objects twice.
	for _, path := range s.store.rivals() {
		s.visit(path, false)
	}
	return s.store.flush()
}

func (s *Source) isRoot(path string) bool { return slices.Contains(s.roots, path) }

func isManifest(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func (s *Source) visit(path string, touched bool) {
	root := s.isRoot(path)
	if !root && filepath.Base(path)[0] == '.' {
		return
	}
	info, err := os.Lstat(path)
	link := err == nil && info.Mode()&fs.ModeSymlink != 0
	if link {
		s.follow(path)
		info, err = os.Stat(path)
	}
	gone := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	switch {
	case gone && root:
		s.forget(path)
		s.store.put(path, &file{problems: []object.Problem{{Origin: object.Origin{File: path}, Message: "it no longer exists"}}})
	case gone:
		s.forget(path)
		if link {
			s.follow(path)
		}
	case err != nil:
		if root || isManifest(path) {
			s.fail(path, err)
		}
	case info.IsDir():
		if root || !link || !s.leadsBack(path, info) {
			s.visitFolder(path)
		}
	case root || isManifest(path) && info.Mode().IsRegular():
		s.forgetEntries(path)
		s.visitFile(path, info, touched)
	}
}

// follow watches a folder or a link in its own right.
func (s *Source) follow(path string) {
	s.list(path)
	if s.watcher != nil {
		if err := s.watcher.Add(path); err != nil {
			s.store.log.Warn(err.Error() + "; changes to it are noticed only every " + rescanInterval.String())
		}
	}
}

// list notes path as an entry of its folder, so that they go together.
func (s *Source) list(path string) {
	if parent := filepath.Dir(path); parent != path && s.folders[parent] != nil {
		s.folders[parent][path] = true
	}
}

// leadsBack reports whether a link leads to a folder that it lies in.
func (s *Source) leadsBack(link string, target fs.FileInfo) bool {
	for path := filepath.Dir(link); s.folders[path] != nil; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, target) {
			return true
		}
		if path == filepath.Dir(path) {
			break
		}
	}
	return false
}

func (s *Source) visitFolder(path string) {
	s.follow(path)
	entries, err := os.ReadDir(path)
	if err != nil {
		s.fail(path, err)
		return
	}
	s.store.put(path, nil)
	if s.folders[path] == nil {
		s.folders[path] = map[string]bool{}
	}
	present := make(map[string]bool, len(entries))
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		present[child] = true
		s.visit(child, false)
	}
	for child := range s.folders[path] {
		if !present[child] {
			s.forget(child)
		}
	}
}

func (s *Source) visitFile(path string, info fs.FileInfo, touched bool) {
	old := s.store.files[path]
	regular := info.Mode().IsRegular()
	// A pipe can be read only once.
	if old != nil && (!regular || !touched && sameVersion(old.info, info)) {
		return
	}
	docs, err := s.read(path)
	if s.watcher != nil && regular && beingWritten(path, info, old != nil && !touched) {
		s.watcher.Again(path)
		return
	}
	if err != nil {
		s.fail(path, err)
		return
	}
	f := s.parser.parseFile(path, docs, old)
	f.info = info
	s.list(path)
	s.store.put(path, f)
}

// piped is what a pipe held.
type piped struct {
	docs []yamldoc.Document
	err  error
}

// drainPipes reads the roots that are pipes or terminals, which may never end.
// If ctx ends first, it leaves the read behind and returns false.
func (s *Source) drainPipes(ctx context.Context) bool {
	for _, path := range s.roots {
		if info, err := os.Stat(path); err != nil || info.IsDir() || info.Mode().IsRegular() {
			continue
		}
		result := make(chan piped, 1)
		go func() {
			docs, err := yamldoc.ReadFile(path)
			result <- piped{docs, err}
		}()
		select {
		case s.pipes[path] = <-result:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (s *Source) read(path string) ([]yamldoc.Document, error) {
	if p, ok := s.pipes[path]; ok {
		delete(s.pipes, path)
		return p.docs, p.err
	}
	return yamldoc.ReadFile(path)
}

func sameVersion(a, b fs.FileInfo) bool {
	return a != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// beingWritten reports whether a file that has just been read may have been
// incomplete. A change that was stumbled on has had no quiet period yet.
func beingWritten(path string, before fs.FileInfo, stumbledOn bool) bool {
	after, err := os.Stat(path)
	if err != nil || !sameVersion(before, after) {
		return true
	}
	age := time.Since(after.ModTime())
	return age >= 0 && age < watch.Quiet && (after.Size() == 0 || stumbledOn && !isLink(path))
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// fail records that path cannot be read, and keeps what it held.
func (s *Source) fail(path string, err error) {
	s.list(path)
	s.store.put(path, s.store.files[path].broken([]object.Problem{problemAt(path, cause(err))}))
}

func (s *Source) forget(path string) {
	s.forgetEntries(path)
	s.store.put(path, nil)
	delete(s.folders[filepath.Dir(path)], path)
	if s.watcher != nil && !s.isRoot(path) {
		s.watcher.Remove(path)
	}
}

func (s *Source) forgetEntries(folder string) {
	for child := range s.folders[folder] {
		s.forget(child)
	}
	delete(s.folders, folder)
}

// cause strips the path, which every message already has, from an error.
func cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}
