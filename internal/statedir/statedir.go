// Package statedir is the folder in which the router keeps what must outlast it.
//
// Each part of the router has files of its own there, which docs/state.md lists.
// A file is replaced whole or not at all, and only its owner can read it. Its
// name and format are promised: a release reads what earlier ones wrote, and
// leaves alone the files that it does not know.
//
// A nil *Dir holds nothing and keeps nothing.
package statedir

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
)

// draftPrefix begins the name of a file that is still being written.
const draftPrefix = ".draft-"

// Dir is a state folder. It is safe for concurrent use.
type Dir struct {
	path   string
	frozen atomic.Bool
}

// At returns the folder at path without touching it, or nil if path is empty.
func At(path string) *Dir {
	if path == "" {
		return nil
	}
	return &Dir{path: path}
}

// Prepare creates the folder, and removes the drafts of a process that was killed.
func (d *Dir) Prepare() error {
	if d == nil {
		return nil
	}
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix) {
			_ = os.Remove(d.Path(entry.Name())) // At worst it takes up room.
		}
	}
	return err
}

// Path returns where a file of the folder is.
func (d *Dir) Path(name string) string { return filepath.Join(d.path, name) }

// Freeze leaves the folder to another process: from now on no file is replaced.
func (d *Dir) Freeze() {
	if d != nil {
		d.frozen.Store(true)
	}
}

// Frozen reports whether nothing is kept.
func (d *Dir) Frozen() bool { return d == nil || d.frozen.Load() }

// Open opens a file for reading. It refuses one that somebody else may have
// planted, as anybody can in a Kubernetes emptyDir.
func (d *Dir) Open(name string) (*os.File, error) {
	if d == nil {
		return nil, fs.ErrNotExist
	}
	file, err := os.OpenFile(d.Path(name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := d.vouch(file); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (d *Dir) vouch(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	folder, err := os.Stat(d.path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is no regular file", file.Name())
	}
	if user := owner(info); user != os.Geteuid() && user != owner(folder) {
		return fmt.Errorf("%s belongs to user %d, who neither runs the router nor owns the folder", file.Name(), user)
	}
	return nil
}

func owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

var errFrozen = errors.New("the state folder has been left to another process")

// Replace has write fill a draft, and then gives that the name. It returns the
// new file, still open.
func (d *Dir) Replace(name string, write func(io.Writer) error) (*os.File, error) {
	if d.Frozen() {
		return nil, errFrozen
	}
	if err := os.MkdirAll(filepath.Dir(d.Path(name)), 0o700); err != nil {
		return nil, err
	}
	draft, err := os.CreateTemp(d.path, draftPrefix+"*")
	if err != nil {
		return nil, err
	}
	// The folder is not synced: after a power cut either version is a whole one.
	if err = write(draft); err == nil {
		err = draft.Sync()
	}
	if err == nil && d.Frozen() {
		err = errFrozen
	}
	if err == nil {
		err = os.Rename(draft.Name(), d.Path(name))
	}
	if err != nil {
		draft.Close()
		_ = os.Remove(draft.Name()) // The first error is the one to know.
		return nil, err
	}
	return draft, nil
}

// version is that of a document's envelope. Its data may gain fields.
const version = 1

// maxDocument limits what Load reads.
const maxDocument = 16 << 20

// envelope is a small file: one JSON value, with what tells a damaged one.
type envelope struct {
	Version int             `json:"version"`
	SHA256  string          `json:"sha256"`
	Data    json.RawMessage `json:"data"`
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Save writes value as a JSON document, unless the folder is frozen.
func Save[T any](d *Dir, name string, value T) error {
	if d.Frozen() {
		return nil
	}
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	file, err := d.Replace(name, func(w io.Writer) error { return json.NewEncoder(w).Encode(envelope{version, digest(data), data}) })
	if err != nil {
		return err
	}
	return file.Close()
}

// Load reads what [Save] wrote. If there is no such file, its error is [fs.ErrNotExist].
func Load[T any](d *Dir, name string) (value T, err error) {
	file, err := d.Open(name)
	if err != nil {
		return value, err
	}
	defer file.Close()
	var e envelope
	err = json.NewDecoder(io.LimitReader(file, maxDocument)).Decode(&e)
	switch {
	case err == nil && e.Version > version:
		return value, fmt.Errorf("%s is in format %d, and this release reads format %d", file.Name(), e.Version, version)
	// The decoder's own errors could quote a key.
	case err != nil || e.SHA256 != digest(e.Data) || json.Unmarshal(e.Data, &value) != nil:
		return *new(T), fmt.Errorf("%s is cut short or damaged", file.Name())
	}
	return value, nil
}
