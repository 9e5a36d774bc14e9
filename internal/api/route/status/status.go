// Package status keeps a router's entry in each Route's status.ingress in line
// with its verdict.
//
// Replicas share one entry and have no lease to elect a writer with. Each
// therefore goes by what it sees in the routes:
//
//   - An entry that is right is never written, so a steady state costs nothing.
//   - A replica that finds its work done by another becomes a follower, and
//     waits a moment before each write, by when there is seldom any left to do.
//     One successful write makes it a leader again.
//   - A replica whose writes are undone is in a dispute, as during a rollout
//     that changes a setting. It leaves that route alone for a while, and after
//     a few disputes all routes. A missing entry and a new verdict are written
//     regardless.
//
// The entry of a Route that has left the shard is withdrawn.
package status

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/keyed"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/shard"
	"github.com/zonerouter/zonerouter/internal/source/kube"
	"github.com/zonerouter/zonerouter/internal/table"
)

const (
	// followerDelay, and up to as much again, is a follower's wait.
	followerDelay = time.Second
	// failurePause separates writes while the API server takes none.
	failurePause = time.Second
	// The disputes within one window that end the writing of one route, and of all.
	maxRouteDisputes = 2
	maxDisputes      = 6
)

// Config configures a [Writer].
type Config struct {
	// Name is the router's name, and so that of its entries.
	Name              string
	CanonicalHostname string
	Upgrade           Upgrade
	// Resync is how often every entry is looked at again. Disputes are
	// remembered for a tenth of it. The default is 30 minutes.
	Resync time.Duration
	// Route returns the caller's own copy of the latest known version, or nil.
	Route func(table.ID) *routev1.Route
	// Update writes a route's status unless the route has changed.
	Update func(context.Context, *routev1.Route) error
	// Client finds the routes that have left the Shard. Without it their entries stay.
	Client *kube.Client
	Shard  shard.Shard
	Log    *zap.Logger
}

// Writer writes status, one route at a time. Its methods may be called from any
// goroutine, and only Run blocks.
type Writer struct {
	cfg Config
	// queue holds the records' pointers, as it has room for every route and never shrinks.
	queue workqueue.TypedRateLimitingInterface[*table.ID]
	// departed holds the routes that were deleted or have left the shard, which a
	// watch does not tell apart. It is nil if no route can leave.
	departed workqueue.TypedRateLimitingInterface[table.ID]

	// These belong to the goroutine of Run.
	follower  bool
	lastFault string

	mu       sync.Mutex
	records  keyed.Map[table.ID, *record]
	disputes tally
}

// record is what the writer knows of one route.
type record struct {
	// id is the same pointer in a record that replaces this one.
	id      *table.ID
	verdict *compile.Verdict
	// fresh means that the verdict has changed, and is not yet in the entry.
	fresh bool
	// owed means that the entry was found wrong, and not yet put right.
	owed bool
	// tried is the version that the last write was based on. Whether that
	// succeeded or lost a race, a newer one is on its way.
	tried string
	// wrote is when that write began. It is zero once it has been undone.
	wrote    time.Time
	disputes tally
}

func (r *record) MapKey() table.ID { return *r.id }

// tally counts events until a window has passed without one.
type tally struct {
	count int
	until time.Time
}

func (t *tally) add(now time.Time, window time.Duration) {
	if now.After(t.until) {
		t.count = 0
	}
	t.count, t.until = t.count+1, now.Add(window)
}

// wait returns how long the count will stay at or above a limit.
func (t *tally) wait(limit int, now time.Time) time.Duration {
	if t.count < limit {
		return 0
	}
	return max(t.until.Sub(now), 0)
}

// NewWriter returns a writer. The caller must call [Writer.Run].
func NewWriter(cfg Config) *Writer {
	cfg.Resync = cmp.Or(cfg.Resync, 30*time.Minute)
	cfg.Log = cmp.Or(cfg.Log, zap.NewNop())
	return &Writer{cfg: cfg}
}

func (w *Writer) window() time.Duration { return w.cfg.Resync / 10 }

// enqueue needs w.mu. Before Run there is no queue, and Run looks at every record.
func (w *Writer) enqueue(r *record) {
	if w.queue != nil {
		w.queue.Add(r.id)
	}
}

// SetVerdicts takes the compiler's verdicts.
func (w *Writer) SetVerdicts(updates []compile.Update) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, u := range updates {
		v, r := u.Verdict, w.records.Get(u.ID)
		switch {
		case u.ID.Kind != "": // It is no Route.
			continue
			// Only a route from the cluster has a status.
		case v == nil || v.Direct || v.Origin.File != "":
			if w.records.Delete(u.ID); r != nil && w.departed != nil {
				w.departed.Add(u.ID)
			}
			continue
		case r == nil:
			r = &record{id: &v.ID, verdict: v}
		case r.verdict.UID != v.UID:
			r = &record{id: r.id, verdict: v}
		case sameStatus(r.verdict, v):
			r.verdict = v
		default:
			r = &record{id: r.id, verdict: v, fresh: true, tried: r.tried}
		}
		w.records.Put(r)
		w.enqueue(r)
	}
}

func sameStatus(a, b *compile.Verdict) bool {
	return a.Host == b.Host && a.Wildcard == b.Wildcard && a.Reason == b.Reason && a.Message == b.Message
}

// RouteSeen takes each new version of a route. Disputes are counted here, and
// not when the route's turn comes, which may be thousands of writes later.
func (w *Writer) RouteSeen(route *routev1.Route) {
	id, now := table.ID{Namespace: route.Namespace, Name: route.Name}, time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.records.Get(id)
	if r == nil {
		return
	}
	w.enqueue(r)
	entry := entryOf(route, w.cfg.Name)
	if entry == nil || now.Sub(r.wrote) > w.window() {
		return
	}
	if _, wrong := w.cfg.revise(entry, r.verdict, false, now); !wrong {
		return
	}
	r.wrote = time.Time{}
	r.disputes.add(now, w.window())
	w.disputes.add(now, w.window())
	if r.disputes.count == maxRouteDisputes && w.disputes.count < maxDisputes || w.disputes.count == maxDisputes {
		w.cfg.Log.Warn("another router of this name writes a different status; holding back. Outside a rollout, give all replicas the same settings",
			zap.String("name", w.cfg.Name), zap.Stringer("route", id), zap.Duration("for", w.window()))
	}
}

// Run writes until ctx is done.
func (w *Writer) Run(ctx context.Context) {
	w.mu.Lock()
	w.queue = newQueue[*table.ID]()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	if shard := &w.cfg.Shard; w.cfg.Client != nil && (shard.RouteLabels != nil || shard.RouteFields != nil || shard.FiltersNamespaces()) {
		w.departed = newQueue[table.ID]()
		context.AfterFunc(ctx, w.departed.ShutDown)
		helpers.Go(func() { w.withdrawDeparted(ctx) })
		helpers.Go(func() { w.sweep(ctx) })
	}
	w.mu.Unlock()

	helpers.Go(func() {
		defer w.queue.ShutDown()
		for ok := true; ok; ok = pause.For(ctx, w.cfg.Resync) {
			w.mu.Lock()
			for r := range w.records.All {
				w.enqueue(r)
			}
			w.mu.Unlock()
		}
	})
	for ctx.Err() == nil {
		id, closed := w.queue.Get()
		if closed {
			return
		}
		w.reconcile(ctx, id)
		w.queue.Done(id)
	}
}

func newQueue[T comparable]() workqueue.TypedRateLimitingInterface[T] {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[T](failurePause, time.Minute))
}

func (w *Writer) reconcile(ctx context.Context, id *table.ID) {
	route, r := w.plan(id)
	if route != nil && w.follower {
		if !pause.For(ctx, followerDelay+rand.N(followerDelay)) {
			return
		}
		route, r = w.plan(id)
	}
	if route == nil {
		w.queue.Forget(id)
		return
	}

	// Noted first, because the watch may bring the result before the call returns.
	w.mu.Lock()
	r.tried, r.wrote = route.ResourceVersion, time.Now()
	w.mu.Unlock()
	err := w.cfg.Update(ctx, route)
	overtaken := apierrors.IsConflict(err)

	w.mu.Lock()
	if err == nil {
		r.fresh, r.owed = false, false
	} else {
		r.wrote = time.Time{}
	}
	// The record may have been replaced meanwhile.
	if current := w.records.Get(*id); current != nil && err != nil && !overtaken {
		current.tried = ""
	}
	w.mu.Unlock()

	switch {
	case err == nil:
		w.follower, w.lastFault = false, ""
	case !overtaken && ctx.Err() == nil:
		w.retry(ctx, id, err)
	}
}

func (w *Writer) retry(ctx context.Context, id *table.ID, err error) {
	// A 404 may come from an aggregated API server that is starting. If the route
	// is really gone, the watch says so before the next try.
	if apierrors.IsNotFound(err) && w.queue.NumRequeues(id) == 0 {
		w.queue.AddRateLimited(id)
		return
	}
	ownFault := apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err)
	if err.Error() != w.lastFault && (!ownFault || w.queue.NumRequeues(id) == 0) {
		w.lastFault = err.Error()
		w.cfg.Log.Error("cannot write route status; serving is not affected", zap.Stringer("route", id), zap.String("cause", w.lastFault))
	}
	w.queue.AddRateLimited(id)
	if !ownFault {
		pause.For(ctx, failurePause)
	}
}

// plan returns the route with its status revised, if that is to be written now.
func (w *Writer) plan(id *table.ID) (*routev1.Route, *record) {
	route, now := w.cfg.Route(*id), time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.records.Get(*id)
	if r == nil || route == nil || string(route.UID) != r.verdict.UID || route.ResourceVersion == r.tried {
		return nil, nil
	}
	old := entryOf(route, w.cfg.Name)
	entry, wrong := w.cfg.revise(old, r.verdict, r.fresh, now)
	if !wrong {
		w.follower = w.follower || r.owed
		r.fresh, r.owed = false, false
		return nil, nil
	}
	if old == nil {
		route.Status.Ingress = append(route.Status.Ingress, entry)
	} else {
		if wait := max(r.disputes.wait(maxRouteDisputes, now), w.disputes.wait(maxDisputes, now)); wait > 0 && !r.fresh {
			w.queue.AddAfter(id, wait)
			return nil, nil
		}
		*old = entry
	}
	r.owed = true
	return route, r
}
