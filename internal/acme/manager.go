package acme

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/statedir"
	"github.com/zonerouter/zonerouter/internal/table"
)

const (
	// maxJobs bounds the hosts that one router works on. A namespace has one of them.
	maxJobs = 4
	// planPause keeps a stream of changes from having all hosts looked at for each.
	planPause = 50 * time.Millisecond
	// jobPause lets the book catch up with a job, and troublePause a store recover.
	jobPause, troublePause = time.Second, 10 * time.Second
	// A router that has copies of its certificates waits briefly for the cluster's.
	briefWait, longWait = 750 * time.Millisecond, 10 * time.Second
)

// Manager follows a store, and keeps a certificate in it for each host that is asked for.
type Manager struct {
	*Book
	store Store
	dir   *statedir.Dir
	ca    *authority
	log   *zap.Logger
	wake  chan struct{}
	sink  object.Sink

	listed           atomic.Bool
	obtained, failed atomic.Int64

	wantsMu sync.Mutex
	owners  map[table.ID]*compile.Verdict
	wants   map[table.Subject]*want
}

// want is a host that some route asks for.
type want struct {
	subject         table.Subject
	directory, name string
	// payers counts the routes by namespace, which is empty for the operator's.
	payers map[string]int
}

// NewManager returns one that does nothing yet. In a cluster, dir gets copies of the certificates.
func NewManager(book *Book, store Store, dir *statedir.Dir, log *zap.Logger) (*Manager, error) {
	ca, err := newAuthority(&book.cfg, store)
	return &Manager{
		Book: book, store: store, dir: dir, ca: ca, log: log, wake: make(chan struct{}, 1),
		owners: map[table.ID]*compile.Verdict{}, wants: map[table.Subject]*want{},
	}, err
}

// SetVerdicts says which hosts are asked for. Nothing else ever causes an order.
func (m *Manager) SetVerdicts(updates []compile.Update) {
	m.wantsMu.Lock()
	defer m.wantsMu.Unlock()
	for _, u := range updates {
		was := m.owners[u.ID]
		if delete(m.owners, u.ID); u.Verdict != nil && u.Verdict.Admitted && len(u.Verdict.Managed) > 0 {
			m.owners[u.ID] = u.Verdict
			m.count(u.Verdict, 1)
		}
		if was != nil {
			m.count(was, -1)
		}
	}
}

func (m *Manager) count(v *compile.Verdict, delta int) {
	for _, s := range v.Managed {
		w := m.wants[s]
		if w == nil {
			directory, _ := m.cfg.directoryFor(s.Host) // Only a host that has one is managed.
			w = &want{s, directory, hostName(directory, s), map[string]int{}}
			m.wants[s] = w
		}
		if w.payers[m.payer(v)] += delta; w.payers[m.payer(v)] == 0 {
			delete(w.payers, m.payer(v))
		}
		if len(w.payers) == 0 {
			delete(m.wants, s)
		}
	}
	pause.Wake(m.wake)
}

// Follow keeps the book current until ctx is done, as a source of the compiler's.
func (m *Manager) Follow(ctx context.Context, sink object.Sink) {
	m.sink = sink
	synced, wait := sync.OnceFunc(sink.Synced), longWait
	copies := NewFolder(nil)
	if !m.cfg.Standalone {
		copies = NewFolder(m.dir)
	}
	// unconfirmed are the copies that the store has yet to show.
	var unconfirmed sync.Map
	saved, _ := copies.List(ctx) // Whatever is wrong with the folder has been logged.
	for _, e := range saved {
		if unconfirmed.Store(e.Name, true); e.Err == nil {
			m.put(e)
			wait = briefWait
		}
	}
	defer time.AfterFunc(wait, synced).Stop()

	deliver := func(entries []Entry) {
		var events []object.Event
		for _, e := range entries {
			unconfirmed.Delete(e.Name)
			if m.put(e) || e.Version == "" {
				if err := copies.mirror(e); err != nil {
					m.log.Warn("cannot keep a copy of a certificate in the state folder", zap.Error(err))
				}
			}
			events = append(events, object.Event{Key: recordWatch(e.Name)})
		}
		sink.Apply(events...)
		pause.Wake(m.wake)
	}
	m.store.Watch(ctx, deliver, func(err error) {
		if err == nil && !m.listed.Load() {
			for name := range unconfirmed.Range {
				deliver([]Entry{{Name: name.(string)}})
			}
			m.listed.Store(true)
			pause.Wake(m.wake)
		}
		// An API server that is away is no news here, and will be back.
		if err == nil || m.cfg.Standalone || apierrors.IsForbidden(err) {
			m.setUnlisted(err)
			synced()
		}
	})
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (m *Manager) setUnlisted(err error) {
	m.mu.Lock()
	changed := m.unlisted != textOf(err)
	m.unlisted = textOf(err)
	m.mu.Unlock()
	if changed {
		m.sink.Apply(object.Event{Key: storeWatch})
	}
}

func (m *Manager) setTrouble(w *want, err error) {
	m.mu.Lock()
	changed := m.troubles[w.subject] != textOf(err)
	if m.troubles[w.subject] = textOf(err); err == nil {
		delete(m.troubles, w.subject)
	}
	m.mu.Unlock()
	if changed {
		m.sink.Apply(object.Event{Key: recordWatch(w.name)})
	}
}

// task is a host whose time has come.
type task struct {
	*want
	*page
	payer string
	due   time.Time
	err   error
}

// plan returns the hosts that are due, those with a certificate to lose first,
// and when the next one will be.
func (m *Manager) plan(now time.Time) (tasks []task, next time.Time) {
	m.wantsMu.Lock()
	defer m.wantsMu.Unlock()
	next = now.Add(time.Minute) // Timers stand still while a machine sleeps.
	for _, w := range m.wants {
		t := task{want: w, page: m.page(w.name)}
		if t.Err != nil {
			continue
		}
		var full time.Time
		for _, t.payer = range slices.Sorted(maps.Keys(w.payers)) {
			if full = (time.Time{}); t.chain == nil && t.payer != "" {
				full = m.fullUntil(t.payer, w.subject)
			}
			if full.IsZero() {
				break
			}
		}
		if t.due = later(t.Record.dueAt(), full); t.due.After(now) {
			next = earlier(next, t.due)
			m.setTrouble(w, nil) // Another router has done the work.
		} else {
			tasks = append(tasks, t)
		}
	}
	slices.SortFunc(tasks, func(a, b task) int {
		return cmp.Or(min(len(b.Record.Chain), 1)-min(len(a.Record.Chain), 1), a.due.Compare(b.due))
	})
	return tasks, next
}

// Run orders and renews until ctx is done. [Manager.Follow] must be running.
func (m *Manager) Run(ctx context.Context) {
	defer m.ca.close()
	var jobs sync.WaitGroup
	defer jobs.Wait()
	// busy has the payer of each record that is worked on, and resting those that have just been.
	busy, resting, done := map[string]string{}, map[string]time.Time{}, make(chan task, maxJobs)
	sweepAt := time.Now().Add(time.Hour)
	for pause.For(ctx, planPause) {
		now := time.Now()
		tasks, next := m.plan(now)
		maps.DeleteFunc(resting, func(_ string, until time.Time) bool { return until.Before(now) })
		for _, t := range tasks {
			_, working := busy[t.name]
			if until, rests := resting[t.name]; rests {
				next = earlier(next, until)
			} else if m.listed.Load() && !working && len(busy) < maxJobs && (t.payer == "" || !slices.Contains(slices.Collect(maps.Values(busy)), t.payer)) {
				busy[t.name] = t.payer
				jobs.Go(func() {
					t.err = m.work(ctx, t)
					done <- t
				})
			}
		}
		if now.After(sweepAt) {
			m.sweep(ctx)
			sweepAt = now.Add(time.Hour)
		}
		select {
		case <-ctx.Done():
		case <-m.wake:
		case <-time.After(time.Until(next)):
		case t := <-done:
			delete(busy, t.name)
			if resting[t.name] = time.Now().Add(troublePause); t.err == nil || errors.Is(t.err, errConflict) || errors.Is(t.err, errSpent) || ctx.Err() != nil {
				resting[t.name], t.err = time.Now().Add(jobPause), nil
			}
			m.setTrouble(t.want, t.err)
		}
	}
}

// sweep deletes the records that have been of no use for a week. Until then a
// route that is made anew finds its certificate, and its back-off.
func (m *Manager) sweep(ctx context.Context) {
	var stale []Entry
	m.wantsMu.Lock()
	m.mu.Lock()
	maps.DeleteFunc(m.troubles, func(s table.Subject, _ string) bool { return m.wants[s] == nil })
	for name, p := range m.pages {
		r := &p.Record
		used := later(r.Lease, r.Failure.RetryAt)
		for _, at := range r.Spent {
			used = later(used, at)
		}
		if p.chain != nil {
			used = later(used, p.chain.NotAfter)
		}
		w := m.wants[r.subject()]
		if p.Err == nil && (r.Host != "" || r.Spent != nil) && (w == nil || w.name != name) && time.Since(used) > week {
			stale = append(stale, p.Entry)
		}
	}
	m.mu.Unlock()
	m.wantsMu.Unlock()
	for _, e := range stale {
		if err := m.store.Delete(ctx, e); err != nil {
			m.log.Debug("an old ACME record stays for now", zap.String("record", e.Name), zap.Error(err))
		}
	}
}
