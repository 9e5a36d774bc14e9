package kube

import (
	"context"
	"hash/maphash"
	"math"
	"sync"
	"time"
	"unique"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/table"
)

// mirror follows the objects of one query, and reports how they change. It is
// both the lister and the store of a reflector, and keeps nothing of an object
// but its version.
type mirror struct {
	client *Client
	query  query
	// deliver is given each change of a watch, and all the changes that a list
	// finds at once, even if there are none. Only the first list, before which
	// nothing is served, comes in several parts.
	deliver func([]change)
	// listFailed, if set, hears of each list that fails.
	listFailed func(error)
	// contactChanged, if set, is called when the result of contact may differ.
	contactChanged func()
	// maxPause bounds the time between tries, before jitter.
	maxPause time.Duration

	// work is held while the callbacks run, because a reflector that is told to
	// stop does not wait for its list.
	work sync.Mutex
	// versions holds hashes, since they are only ever compared.
	versions map[shortID]uint64
	listed   bool

	mu      sync.Mutex
	contact contact
}

// shortID is half the size of a [table.ID].
type shortID struct {
	namespace unique.Handle[string]
	name      string
}

func shorten(id table.ID) shortID { return shortID{unique.Make(id.Namespace), id.Name} }

var seed = maphash.MakeSeed()

func versionOf(o metav1.Object) uint64 { return maphash.String(seed, o.GetResourceVersion()) }

// contact is how a mirror stands with the API server.
type contact struct {
	// synced means that it has been current at some time.
	synced bool
	// lost is since when it has not been current. It is zero while it is.
	lost time.Time
	// err is the last failure since then, if there was one, and repeated says
	// that the one before was the same.
	err      error
	repeated bool
	// absent says why an optional resource counts as empty.
	absent error
}

func (m *mirror) state() contact {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.contact
}

// note records a step: that the mirror is current, or else that it is not, and
// perhaps why.
func (m *mirror) note(current bool, err error) {
	m.mu.Lock()
	switch {
	case current:
		m.contact = contact{synced: true}
	case m.contact.lost.IsZero():
		m.contact.lost = time.Now()
	}
	if err != nil {
		m.contact.repeated = m.contact.err != nil && m.contact.err.Error() == err.Error()
		m.contact.err = err
	}
	m.mu.Unlock()
	if m.contactChanged != nil {
		m.contactChanged()
	}
}

// run lists and watches until ctx is done.
func (m *mirror) run(ctx context.Context) {
	// The reflector would log every retry. Failures are in contact instead.
	quiet := logr.Discard()
	cache.NewReflectorWithOptions(m, nil, m, cache.ReflectorOptions{
		Name:    m.query.plural,
		Logger:  &quiet,
		Backoff: &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: m.maxPause},
	}).RunWithContext(logr.NewContext(ctx, quiet))
	m.work.Lock()
	defer m.work.Unlock()
	m.versions = nil
}

// poll is run for a resource that cannot be watched.
func (m *mirror) poll(ctx context.Context, interval time.Duration) {
	for {
		wait := interval
		if _, err := m.list(ctx); err == nil {
			m.note(true, nil)
		} else {
			wait = m.maxPause
		}
		if !pause.For(ctx, wait) {
			return
		}
	}
}

func (m *mirror) list(ctx context.Context) (version string, err error) {
	m.work.Lock()
	defer m.work.Unlock()
	m.note(false, nil)

	var changes []change
	seen := make(map[shortID]struct{}, len(m.versions))
	version, err = m.client.list(ctx, m.query, func(o metav1.Object) {
		c := changeOf(o)
		id := shorten(c.id)
		if seen[id] = struct{}{}; m.versions[id] != versionOf(o) {
			changes = append(changes, c)
		}
		if !m.listed && len(changes) == pageSize {
			m.commit(changes)
			changes = nil
		}
	})
	if m.query.lacks(err) && len(m.versions) == 0 {
		m.mu.Lock()
		m.contact = contact{synced: true, absent: err}
		m.mu.Unlock()
		m.contactChanged()
		return "", err
	}
	if err != nil {
		m.note(false, err)
		if m.listFailed != nil && ctx.Err() == nil {
			m.listFailed(err)
		}
		return "", err
	}
	for id := range m.versions {
		if _, ok := seen[id]; !ok {
			changes = append(changes, change{id: table.ID{Namespace: id.namespace.Value(), Name: id.name}})
		}
	}
	m.commit(changes)
	m.listed = true
	return version, nil
}

func (m *mirror) commit(changes []change) {
	if m.versions == nil {
		m.versions = map[shortID]uint64{}
	}
	for _, c := range changes {
		if c.object == nil {
			delete(m.versions, shorten(c.id))
		} else {
			m.versions[shorten(c.id)] = versionOf(c.object)
		}
	}
	m.deliver(changes)
}

// The reflector's lister.

// ListWithContext delivers the objects itself, and returns none: the reflector
// would gather every page before it passed on the first.
func (m *mirror) ListWithContext(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	version, err := m.list(ctx)
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, err
}

func (m *mirror) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	m.note(false, nil)
	options.Watch = true
	w, err := m.client.request(m.query, options).Watch(ctx)
	err = m.client.explain(err, "watch", m.query)
	// After a timeout, client-go returns an empty watch and no error.
	_, open := w.(*watch.StreamWatcher)
	m.note(open, err)
	return w, err
}

// IsWatchListSemanticsUnSupported turns off streaming lists, which the
// reflector would also gather in a store of its own.
func (*mirror) IsWatchListSemanticsUnSupported() bool { return true }

// List and Watch complete cache.ListerWatcher. The reflector prefers their twins.
func (m *mirror) List(options metav1.ListOptions) (runtime.Object, error) {
	return m.ListWithContext(context.Background(), options)
}

func (m *mirror) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return m.WatchWithContext(context.Background(), options)
}

// The reflector's store.

func (m *mirror) Add(item any) error        { return m.watched(item, false) }
func (m *mirror) Update(item any) error     { return m.watched(item, false) }
func (m *mirror) Delete(item any) error     { return m.watched(item, true) }
func (*mirror) Replace([]any, string) error { return nil }
func (*mirror) Resync() error               { return nil }

func (m *mirror) watched(item any, deleted bool) error {
	o, err := meta.Accessor(item)
	if err != nil {
		return err
	}
	c := changeOf(o)
	if deleted {
		c.object = nil
	}
	m.work.Lock()
	defer m.work.Unlock()
	m.commit([]change{c})
	return nil
}
