// Package saved lets a router start while its API server cannot be reached.
//
// A [Source] stands between the cluster's source and the compiler. It passes
// every event on, and keeps a file of the objects. If the cluster does not answer
// at start, it delivers that file's objects instead. Once the cluster does, its
// objects replace them one by one, and those that it no longer has are deleted.
//
// Only the changes since the last save are held in memory. A save copies the
// rest from the file before it.
package saved

import (
	"cmp"
	"context"
	"maps"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/statedir"
)

// Config configures a [Source].
type Config struct {
	// Dir may be nil, and then events are only passed on.
	Dir *statedir.Dir
	// Scope names the cluster and the shard. Objects of another scope are not used.
	Scope string
	// MaxAge is how long after they were last current saved addresses are used.
	// With zero, objects are saved but never restored.
	MaxAge time.Duration
	// Interval is the least time between saves. The default is five seconds.
	Interval time.Duration

	// Stale returns for how long the cluster's source has been out of date.
	Stale func() time.Duration
	// List reads all objects anew. It is needed if the file is damaged while in use.
	List func(context.Context) ([]object.Event, error)
	// Recall, if set, is given each note that is restored.
	Recall func(name string, note []byte)
	Log    *zap.Logger
}

// Source is the [object.Sink] of the cluster's source. It is safe for concurrent use.
type Source struct {
	cfg  Config
	live chan struct{}
	// restored is as of when the saved objects are, for as long as they are served.
	restored         atomic.Pointer[time.Time]
	expired, failing atomic.Bool

	// mu keeps events in order on their way to the sink.
	mu   sync.Mutex
	sink object.Sink
	// giveUp is when the cluster counts as silent.
	giveUp time.Time
	tried  bool
	// changes holds the objects that are newer than the file; nil for one that is gone.
	changes map[object.Key][]byte
	notes   map[object.Key][]byte
	// unconfirmed holds the restored objects of which the cluster has said nothing yet.
	unconfirmed map[object.Key]struct{}
	listed      map[object.Kind]bool
	// held are the kinds of the file that was found at start.
	held func() map[object.Kind]bool

	// saving guards the rest.
	saving sync.Mutex
	// file is the last one that this process has saved.
	file      *os.File
	size      int64
	confirmed confirmation
}

var _ object.Sink = (*Source)(nil)

// New returns a source, which needs [Source.Attach] before any event.
func New(cfg Config) *Source {
	cfg.Log, cfg.Interval = cmp.Or(cfg.Log, zap.NewNop()), cmp.Or(cfg.Interval, 5*time.Second)
	return &Source{
		cfg: cfg, live: make(chan struct{}),
		changes: map[object.Key][]byte{}, notes: map[object.Key][]byte{}, listed: map[object.Kind]bool{},
		held: sync.OnceValue(func() map[object.Kind]bool { return kindsIn(cfg) }),
	}
}

// Attach says where events go.
func (s *Source) Attach(sink object.Sink) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sink, s.giveUp = sink, time.Now().Add(silence)
}

// Apply implements [object.Sink].
func (s *Source) Apply(events ...object.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sink.Apply(events...)
	for i := range events {
		delete(s.unconfirmed, events[i].Key)
	}
	if !s.cfg.Dir.Frozen() {
		encode(s.changes, events)
	}
	s.giveUp = time.Now().Add(stall)
}

func encode(into map[object.Key][]byte, events []object.Event) {
	for i := range events {
		into[events[i].Key] = nil
		if o := events[i].Get(); o != nil {
			// What has been decoded encodes; else it would count as gone.
			into[events[i].Key], _ = object.Encode(slim(o))
		}
	}
}

// slim returns a shallow copy without the two fields that repeat the whole object.
func slim(o object.Object) object.Object {
	clone := reflect.New(reflect.TypeOf(o).Elem())
	clone.Elem().Set(reflect.ValueOf(o).Elem())
	o = clone.Interface().(object.Object)
	o.SetManagedFields(nil)
	o.SetAnnotations(maps.Clone(o.GetAnnotations()))
	delete(o.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	return o
}

// hasAddresses reports whether objects of a kind say where traffic goes, and so expire.
func hasAddresses(k object.Kind) bool {
	return k == object.Service || k == object.EndpointSlice || k == object.Endpoints
}

// noteKind is that of what [Source.Note] stores. No API has it.
const noteKind object.Kind = "zonerouter.io/Note"

// Note saves, with the objects, something else that the cluster has said, or with nil removes it.
func (s *Source) Note(name string, note []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := object.Key{Kind: noteKind, Name: name}
	s.notes[key], s.changes[key] = note, note
	s.giveUp = time.Now().Add(stall)
}

// Listed says that the cluster's source has delivered all objects of a kind.
func (s *Source) Listed(kind object.Kind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Addresses that are gone must not wait for the other kinds.
	if hasAddresses(kind) && !s.listed[kind] {
		s.listed[kind] = true
		s.withdraw(func(k object.Kind) bool { return k == kind })
	}
}

// Synced implements [object.Sink].
func (s *Source) Synced() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tried = true
	if s.restored.Swap(nil) == nil {
		s.sink.Synced()
	} else {
		s.withdraw(func(object.Kind) bool { return true })
		s.unconfirmed = nil
		s.expired.Store(false)
		s.cfg.Log.Info("caught up with the cluster; the saved state is no longer in use")
	}
	close(s.live)
}

// withdraw deletes the unconfirmed objects of some kinds. It needs s.mu.
func (s *Source) withdraw(chosen func(object.Kind) bool) {
	var events []object.Event
	maps.DeleteFunc(s.unconfirmed, func(key object.Key, _ struct{}) bool {
		if !chosen(key.Kind) {
			return false
		}
		events = append(events, object.Event{Key: key, Deleted: true})
		return true
	})
	if len(events) > 0 {
		s.sink.Apply(events...)
	}
}

// Live is closed once every object is the cluster's own.
func (s *Source) Live() <-chan struct{} { return s.live }

// Age returns how old the saved state is while that is in use, and else zero.
func (s *Source) Age() time.Duration {
	if asOf := s.restored.Load(); asOf != nil {
		return max(time.Since(*asOf), time.Nanosecond)
	}
	return 0
}

// Expired reports whether the saved addresses have been withdrawn for their age,
// with nothing yet in their place.
func (s *Source) Expired() bool { return s.expired.Load() }

// Failing reports whether the last save has failed.
func (s *Source) Failing() bool { return s.failing.Load() }
