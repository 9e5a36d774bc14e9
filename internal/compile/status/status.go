// Package status writes the status of objects of a registered kind.
//
// Every replica of a router writes, and none leads. They do not fight: a write
// holds only for the version that it was worked out from, each replica takes the
// objects in an order of its own, and one whose write is undone waits ever
// longer before it insists.
package status

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/keyed"
	"github.com/zonerouter/zonerouter/internal/source/object"
)

// Writer keeps something in a cluster in line with the verdicts.
type Writer interface {
	// Seen is shown each event of the cluster before the compiler is, and
	// SetVerdicts the verdicts once their rules serve. Neither may block.
	Seen(*object.Event)
	SetVerdicts([]compile.Update)
	// Run writes until ctx is done. It may be called again afterwards.
	Run(ctx context.Context)
}

// Client is the part of a cluster's client that a writer needs.
type Client interface {
	PatchStatus(ctx context.Context, key object.Key, resourceVersion string, status any) error
}

// Config describes the status S of one kind.
type Config[S any] struct {
	Kind object.Kind
	Read func(object.Object) S
	// Merge returns what the status should be, without modifying current. The
	// verdict is nil for an object that is not, or no longer, this router's.
	// The result is sent as a JSON merge patch, so a list to be emptied must not be omitted.
	Merge  func(v *compile.Verdict, current S) S
	Client Client
	Log    *zap.Logger
}

const (
	workers = 4
	// The pause before writing the same again doubles between these.
	minPause, maxPause = time.Second, 10 * time.Minute
)

// Patcher is the [Writer] of one kind's status.
type Patcher[S any] struct {
	cfg Config[S]

	mu      sync.Mutex
	records keyed.Map[object.Key, *record[S]]
	// queue is nil unless Run is running.
	queue workqueue.TypedDelayingInterface[*record[S]]
	// logged holds the reasons for which writes have failed since the last success.
	logged map[metav1.StatusReason]bool
}

type record[S any] struct {
	key          object.Key
	uid, version string
	generation   int64
	current      S
	verdict      *compile.Verdict
	// tried is the version that the last write was for. The next is not before
	// next, which lies pause after it.
	tried string
	next  time.Time
	pause time.Duration
}

func (r *record[S]) MapKey() object.Key { return r.key }

// New returns a writer that writes nothing until [Patcher.Run].
func New[S any](cfg Config[S]) *Patcher[S] {
	cfg.Log = cmp.Or(cfg.Log, zap.NewNop())
	return &Patcher[S]{cfg: cfg, logged: map[metav1.StatusReason]bool{}}
}

// Seen implements [Writer].
func (p *Patcher[S]) Seen(e *object.Event) {
	if e.Key.Kind != p.cfg.Kind {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.Deleted {
		p.records.Delete(e.Key)
		return
	}
	r := cmp.Or(p.records.Get(e.Key), &record[S]{key: e.Key})
	r.uid, r.version, r.generation = string(e.Object.GetUID()), e.Object.GetResourceVersion(), e.Object.GetGeneration()
	r.current = p.cfg.Read(e.Object)
	p.records.Put(r)
	// Without a verdict it is not known yet whether the object is ours.
	if r.verdict != nil || r.tried != "" {
		p.enqueue(r)
	}
}

// SetVerdicts implements [Writer].
func (p *Patcher[S]) SetVerdicts(updates []compile.Update) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, u := range updates {
		key := object.Key{Kind: object.Kind(u.ID.Kind), Namespace: u.ID.Namespace, Name: u.ID.Name}
		if key.Kind != p.cfg.Kind {
			continue
		}
		// The verdict may be of an object from the saved state, which has yet to be seen.
		if p.records.Get(key) == nil && u.Verdict != nil {
			p.records.Put(&record[S]{key: key})
		}
		if r := p.records.Get(key); r != nil && r.version == "" && u.Verdict == nil {
			p.records.Delete(key)
		} else if r != nil {
			r.verdict, r.next, r.pause = u.Verdict, time.Time{}, 0
			p.enqueue(r)
		}
	}
}

// Refresh has every status merged again, after a change in what Merge reads.
func (p *Patcher[S]) Refresh() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for r := range p.records.All { // in a random order
		if r.next, r.pause = (time.Time{}), 0; r.verdict != nil {
			p.enqueue(r)
		}
	}
}

func (p *Patcher[S]) enqueue(r *record[S]) {
	if p.queue != nil {
		p.queue.Add(r)
	}
}

// Run implements [Writer].
func (p *Patcher[S]) Run(ctx context.Context) {
	queue := workqueue.NewTypedDelayingQueue[*record[S]]()
	p.mu.Lock()
	p.queue = queue
	p.mu.Unlock()
	p.Refresh()
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for r, stopped := queue.Get(); !stopped; r, stopped = queue.Get() {
				if pause := p.write(ctx, r); pause > 0 {
					queue.AddAfter(r, pause)
				}
				queue.Done(r)
			}
		})
	}
	<-ctx.Done()
	queue.ShutDown()
	running.Wait()
}

// write returns after how long to look at the object again, or zero.
func (p *Patcher[S]) write(ctx context.Context, r *record[S]) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.records.Get(r.key) != r || r.version == r.tried || ctx.Err() != nil {
		return 0
	}
	v := r.verdict
	if v != nil && (v.UID != r.uid || v.Generation != r.generation) {
		return 0 // Its own verdict is on the way.
	}
	wanted := p.cfg.Merge(v, r.current)
	if equality.Semantic.DeepEqual(wanted, r.current) {
		return 0
	}
	if wait := time.Until(r.next); wait > 0 {
		return wait
	}
	if time.Since(r.next) > maxPause {
		r.pause = 0
	}
	r.pause = min(max(2*r.pause, minPause), maxPause)
	r.tried, r.next = r.version, time.Now().Add(r.pause/2+rand.N(r.pause))
	version := r.version

	p.mu.Unlock()
	err := p.cfg.Client.PatchStatus(ctx, r.key, version, wanted)
	p.mu.Lock()

	switch {
	case err == nil:
		clear(p.logged)
		return 0
	case apierrors.IsNotFound(err) || ctx.Err() != nil:
		return 0
	case apierrors.IsConflict(err):
		// The watch will bring the newer version. Nothing has been undone.
		r.next, r.pause = time.Time{}, r.pause/2
		return 0
	}
	r.tried = ""
	if reason := apierrors.ReasonForError(err); !p.logged[reason] {
		p.logged[reason] = true
		p.cfg.Log.Error("cannot write a status; trying again", zap.String("kind", string(r.key.Kind)), zap.Error(err))
	}
	return max(time.Until(r.next), time.Millisecond)
}
