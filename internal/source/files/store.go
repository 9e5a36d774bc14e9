package files

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"go.uber.org/zap"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/zonerouter/zonerouter/internal/keyed"
	"github.com/zonerouter/zonerouter/internal/source/object"
)

// packed is an object in its protobuf form, which is a tenth of the size of the
// Go one, and equal for equal objects. Every object has to be kept: its file
// may break, or a duplicate that hides it may go.
type packed struct {
	key  object.Key
	data []byte
}

// placed is an object where it stands now.
type placed struct {
	*packed
	origin object.Origin
}

// change is an event that has yet to be unpacked.
type change struct {
	placed
	deleted bool
}

func unpack(changes []change) []object.Event {
	events := make([]object.Event, len(changes))
	for i, c := range changes {
		events[i] = object.Event{Key: c.key, Origin: c.origin, Deleted: c.deleted}
		if !c.deleted {
			utilruntime.Must(events[i].Decode(c.data)) // The same type wrote it.
		}
	}
	return events
}

// file is what one file contributes.
type file struct {
	info     fs.FileInfo
	objects  []placed
	problems []object.Problem
	// whole means that objects come from a version that parsed throughout.
	whole bool
	// docs holds the documents without problems, by the hash of their text.
	docs map[uint64]span
}

// span is a document that starts on a line, and holds the objects from first up to end.
type span struct{ line, first, end int32 }

// broken returns f, which may be nil, as it is after a failed read.
func (f *file) broken(problems []object.Problem) *file {
	if f == nil {
		return &file{problems: problems}
	}
	if len(f.objects) > 0 {
		// The fault that holds the whole file back is an error of no one object.
		p := &problems[max(0, slices.IndexFunc(problems, func(p object.Problem) bool { return !p.Warning && p.Key == object.Key{} }))]
		p.Kept, p.Message = true, p.Message+"; the file's last good contents stay in use"
	}
	return &file{objects: f.objects, whole: f.whole, docs: f.docs, problems: problems}
}

// store decides which definition of each object counts, and what has changed.
type store struct {
	log        *zap.Logger
	files      map[string]*file
	entries    keyed.Map[object.Key, *entry]
	duplicates map[object.Key][]object.Problem
	// dirty lists what the next flush looks at.
	dirty []*entry
}

// entry is one object.
type entry struct {
	// claims lists its definitions.
	claims []placed
	// sent is what the sink has been told, if wasSent. It always has the key.
	sent           placed
	wasSent, dirty bool
}

func (e *entry) MapKey() object.Key { return e.sent.key }

func newStore(log *zap.Logger) store {
	return store{log: log, files: map[string]*file{}, duplicates: map[object.Key][]object.Problem{}}
}

// touch returns the entry of an object, for the next flush to look at.
func (s *store) touch(p placed) *entry {
	e := s.entries.Get(p.key)
	if e == nil {
		e = &entry{sent: p}
		s.entries.Put(e)
	}
	if !e.dirty {
		e.dirty, s.dirty = true, append(s.dirty, e)
	}
	return e
}

// put replaces a file's contribution, or with nil removes it.
func (s *store) put(path string, f *file) {
	old := cmp.Or(s.files[path], &file{})
	if s.files[path] = f; f == nil {
		delete(s.files, path)
		f = &file{}
	}
	s.report(old.problems, f.problems)
	for i, p := range old.objects {
		if i >= len(f.objects) || f.objects[i] != p {
			e := s.touch(p)
			at := slices.Index(e.claims, p)
			e.claims = slices.Delete(e.claims, at, at+1)
		}
	}
	for i, p := range f.objects {
		if i >= len(old.objects) || old.objects[i] != p {
			e := s.touch(p)
			e.claims = append(e.claims, p)
		}
	}
}

// report logs the problems that are new.
func (s *store) report(old, now []object.Problem) {
	known := make(map[string]bool, len(old))
	for _, p := range old {
		known[p.Message] = true
	}
	for _, p := range now {
		switch at := zap.Stringer("file", p.Origin); {
		case known[p.Message]:
		case p.Warning:
			s.log.Warn(p.Message, at)
		default:
			s.log.Error(p.Message, at)
		}
	}
}

// rivals returns the files that define a changed object which another defines too.
func (s *store) rivals() []string {
	paths := map[string]bool{}
	for _, e := range s.dirty {
		if len(e.claims) > 1 {
			for _, p := range e.claims {
				paths[p.origin.File] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(paths))
}

// flush returns what brings the sink up to date.
func (s *store) flush() (changes []change) {
	for _, e := range s.dirty {
		slices.SortStableFunc(e.claims, func(a, b placed) int { return compareOrigins(a.origin, b.origin) })
		s.noteDuplicates(e.sent.key, e.claims)
		if len(e.claims) == 0 {
			if s.entries.Delete(e.sent.key); e.wasSent {
				changes = append(changes, change{e.sent, true})
			}
			continue
		}
		first := e.claims[0]
		if !e.wasSent || e.sent.origin.File != first.origin.File || !bytes.Equal(e.sent.data, first.data) {
			changes = append(changes, change{placed: first})
		}
		e.sent, e.wasSent, e.dirty = first, true, false
	}
	s.dirty = nil
	return changes
}

func (s *store) noteDuplicates(key object.Key, claims []placed) {
	var problems []object.Problem
	for i := 1; i < len(claims); i++ {
		problems = append(problems, object.Problem{
			Origin: claims[i].origin, Key: key,
			Message: fmt.Sprintf("%s in %s is ignored: it is also defined at %s", describe(key), claims[i].origin.File, claims[0].origin),
		})
	}
	s.report(s.duplicates[key], problems)
	if s.duplicates[key] = problems; problems == nil {
		delete(s.duplicates, key)
	}
}

func (s *store) problems() []object.Problem {
	var all []object.Problem
	for _, f := range s.files {
		all = append(all, f.problems...)
	}
	for _, problems := range s.duplicates {
		all = append(all, problems...)
	}
	slices.SortFunc(all, func(a, b object.Problem) int {
		return cmp.Or(compareOrigins(a.Origin, b.Origin), cmp.Compare(a.Message, b.Message))
	})
	return all
}

func compareOrigins(a, b object.Origin) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
}
