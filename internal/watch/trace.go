package watch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxLinks ends a loop of symbolic links, where Linux would.
const maxLinks = 40

// trace is what a path depends on. All its paths are absolute and lead
// through no link.
type trace struct {
	// entries are the links on the way, and last the entry at which the way
	// ends: the target, or the first name that is missing.
	entries []string
	// folder is the target, if that is a folder.
	folder string
}

func follow(path string) trace {
	var t trace
	if !filepath.IsAbs(path) {
		wd, _ := os.Getwd() // Without one, a relative path leads nowhere anyway.
		path = wd + "/" + path
	}
	at, isFolder := "/", true
	for rest := strings.Split(path, "/"); len(rest) > 0 && len(t.entries) < maxLinks; {
		entry := filepath.Join(at, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(entry)
		if err != nil {
			at, isFolder = entry, false
			break
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at, isFolder = entry, info.IsDir()
			continue
		}
		t.entries = append(t.entries, entry)
		target, _ := os.Readlink(entry) // If it has just gone, its event follows.
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	t.entries = append(t.entries, at)
	if isFolder && len(t.entries) <= maxLinks {
		t.folder = at
	}
	return t
}

// folders returns what the kernel has to watch.
func (t trace) folders() []string {
	var folders []string
	for _, entry := range t.entries {
		folders = append(folders, filepath.Dir(entry))
	}
	if t.folder != "" {
		folders = append(folders, t.folder)
	}
	return folders
}

// triggers returns the names whose events concern the path. They include the
// watched folders, which may themselves be moved or removed.
func (t trace) triggers() []string { return append(t.folders(), t.entries...) }

// needs reports whether the failure to watch folder matters. A folder on the
// way may be one that can be entered but not read, such as another's home.
func (t trace) needs(folder string, err error) bool {
	return !errors.Is(err, fs.ErrPermission) || folder == t.folder
}
