// Package files is the source that reads objects from manifests on disk.
//
// Files have no API server in front of them, so this package stands in for
// one: it fills in defaults, refuses what a server would refuse, and reports
// only what has changed.
//
// A change costs what it touches. Only the files that the kernel names are
// read again, only their changed documents are parsed, and only the objects
// that then differ become events. An object that merely moves within its file
// is no event, so the line in its origin is that of its last change.
package files

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/watch"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// rescanInterval is how often every file's size and time are compared, for
// file systems that raise no events, such as NFS.
const rescanInterval = 30 * time.Second

// firstBatch is how many objects are handed over at a time, at start.
const firstBatch = 256

// Config says what to read.
type Config struct {
	// Paths are files and folders. "-" is standard input.
	Paths []string
	// Domain, if set, gives a Route with neither host nor subdomain the host
	// <name>-<namespace>.<Domain>.
	Domain string
	// Log gets each problem once, as it appears. It may be nil.
	Log *zap.Logger
}

// Contents is what the files hold at one moment.
type Contents struct {
	Problems []object.Problem
	// Others are the objects of the further kinds that Read was asked for.
	Others []Other

	changes  []change
	outlines map[definition]yamldoc.Outline
}

// Events returns the objects.
func (c Contents) Events() []object.Event { return unpack(c.changes) }

// Drain gives apply the objects a few at a time, and lets go of them.
func (c Contents) Drain(apply func(...object.Event)) {
	for changes := range slices.Chunk(c.changes, firstBatch) {
		apply(unpack(changes)...)
		clear(changes)
	}
}

type definition struct {
	key    object.Key
	origin object.Origin
}

// Locate returns the place of one field, such as spec.to.name, of the Route or
// object of a registered kind with that key and origin. For any other it returns the origin.
func (c Contents) Locate(key object.Key, origin object.Origin, field string) object.Origin {
	if outline, ok := c.outlines[definition{key, origin}]; ok {
		origin.Line = outline.LineOf(field)
	}
	return origin
}

// Read reads the files once, and logs nothing. Objects of otherKinds, which the
// router itself skips, are returned undecoded.
func Read(config Config, otherKinds ...string) (Contents, error) {
	config.Log = nil
	s, err := newSource(config)
	if err != nil {
		return Contents{}, err
	}
	s.parser.otherKinds, s.parser.outlines = otherKinds, map[definition]yamldoc.Outline{}
	changes := s.rescan()
	return Contents{changes: changes, Problems: s.Problems(), Others: s.parser.others, outlines: s.parser.outlines}, nil
}

// Source follows the files as they change.
type Source struct {
	roots  []string
	parser parser
	// watcher is nil when the files are read only once.
	watcher *watch.Watcher

	// mu guards the rest, and is held for a whole batch of changes.
	mu sync.Mutex
	// folders holds the paths of the entries of each folder that is read.
	folders map[string]map[string]bool
	store   store
	// pipes holds what has been read ahead.
	pipes map[string]piped
}

// Open checks that the paths exist. The caller must then call Run or Close.
func Open(config Config) (*Source, error) {
	s, err := newSource(config)
	if err != nil {
		return nil, err
	}
	if s.watcher, err = watch.New(s.roots...); err != nil {
		return nil, err
	}
	return s, nil
}

func newSource(config Config) (*Source, error) {
	if config.Log == nil {
		config.Log = zap.NewNop()
	}
	s := &Source{
		parser:  parser{domain: config.Domain, workers: runtime.GOMAXPROCS(0)},
		folders: map[string]map[string]bool{},
		pipes:   map[string]piped{},
		store:   newStore(config.Log),
	}
	for _, path := range config.Paths {
		if path == "-" {
			path = "/dev/stdin"
		}
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("cannot read manifests from %q: %w", path, cause(err))
		}
		s.roots = append(s.roots, filepath.Clean(path))
	}
	return s, nil
}

// Close releases a Source that is not going to be run.
func (s *Source) Close() { s.watcher.Close() }

// Run gives sink all the objects, and then their changes until ctx ends.
func (s *Source) Run(ctx context.Context, sink object.Sink) {
	if !s.drainPipes(ctx) {
		s.Close()
		return
	}
	// Nothing is served before Synced, so these need not all be unpacked at once.
	Contents{changes: s.rescan()}.Drain(sink.Apply)
	s.parser.workers = 1
	sink.Synced()

	// One lock around reading and applying keeps the events in order.
	var order sync.Mutex
	apply := func(read func() []change) {
		order.Lock()
		defer order.Unlock()
		if changes := read(); len(changes) > 0 {
			sink.Apply(unpack(changes)...)
		}
	}
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() {
		s.watcher.Run(ctx, func(paths []string) {
			apply(func() []change { return s.refresh(paths, true) })
		})
	})
	for pause.For(ctx, rescanInterval) {
		apply(s.rescan)
	}
}

// Problems returns what is wrong with the files now, by file and line.
func (s *Source) Problems() []object.Problem {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.store.problems()
}
