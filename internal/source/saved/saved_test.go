package saved

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	routev1 "github.com/openshift/api/route/v1"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/statedir"
	"github.com/zonerouter/zonerouter/internal/testkit"
)

func route(name, host string) object.Event {
	return object.Event{Key: object.Key{Kind: object.Route, Namespace: "shop", Name: name}, Route: &routev1.Route{Spec: routev1.RouteSpec{Host: host}}}
}

func slice(name, address string) object.Event {
	return object.Event{
		Key:           object.Key{Kind: object.EndpointSlice, Namespace: "shop", Name: name},
		EndpointSlice: &discoveryv1.EndpointSlice{Endpoints: []discoveryv1.Endpoint{{Addresses: []string{address}}}},
	}
}

func gone(e object.Event) object.Event { return object.Event{Key: e.Key, Deleted: true} }

func describe(e object.Event) string {
	switch {
	case e.Route != nil:
		return e.Route.Spec.Host
	case e.EndpointSlice != nil:
		return e.EndpointSlice.Endpoints[0].Addresses[0]
	case e.Endpoints != nil:
		return e.Endpoints.Subsets[0].Addresses[0].IP
	case e.Service != nil:
		return e.Service.Spec.ClusterIP
	case e.Secret != nil:
		return string(e.Secret.Data["tls.key"])
	}
	return e.Namespace.Labels["shard"]
}

// router is a source, and the compiler behind it.
type router struct {
	*Source
	t    *testing.T
	logs *observer.ObservedLogs

	mu     sync.Mutex
	served map[object.Key]string
	syncs  int
}

type compiler struct{ *router }

func (c compiler) Apply(events ...object.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range events {
		if delete(c.served, e.Key); !e.Deleted {
			c.served[e.Key] = describe(e)
		}
	}
}

func (c compiler) Synced() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.syncs++
}

func start(t *testing.T, dir string, changes ...func(*Config)) *router {
	core, logs := observer.New(zap.InfoLevel)
	r := &router{t: t, logs: logs, served: map[object.Key]string{}}
	cfg := Config{Dir: statedir.At(dir), Scope: "https://api.test", MaxAge: time.Hour, Log: zap.New(core), Stale: func() time.Duration { return 0 }}
	cfg.Recall = func(name string, note []byte) { r.served[object.Key{Name: name}] = string(note) }
	for _, change := range changes {
		change(&cfg)
	}
	r.Source = New(cfg)
	r.Attach(compiler{r})
	t.Cleanup(r.release)
	return r
}

// saving returns a router that has synced with those objects, and saved them.
func saving(t *testing.T, dir string, events ...object.Event) *router {
	r := start(t, dir)
	r.Apply(events...)
	r.Synced()
	r.Save(t.Context())
	return r
}

func (r *router) serves(want string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(slices.Sorted(maps.Values(r.served)), " "); got != want || r.syncs != 1 {
		return fmt.Errorf("it serves %q, and has synced %d times; want %q", got, r.syncs, want)
	}
	return nil
}

func (r *router) want(want string) {
	r.t.Helper()
	testkit.Must(r.t, r.serves(want))
}

func (r *router) restores(want string) *router {
	r.t.Helper()
	r.Restore()
	r.want(want)
	return r
}

func (r *router) ignores(why string) {
	r.t.Helper()
	if r.Restore() || len(r.served) > 0 || r.syncs > 0 || !strings.Contains(fmt.Sprint(r.logs.All()[0].ContextMap()), why) {
		r.t.Fatalf("it serves %v, and logs %v; want %q", r.served, r.logs.All(), why)
	}
}

func TestStartingFromTheStateAndCatchingUp(t *testing.T) {
	dir := t.TempDir()
	first := saving(t, dir, route("a", "a.test"), route("b", "b.test"), route("c", "c.test"), slice("a", "10.0.0.1"), slice("b", "10.0.0.2"))
	first.Apply(gone(route("c", "")), route("d", "d.test"))
	first.Note("zone", []byte("east"))
	first.Save(t.Context())

	second := start(t, dir)
	if !second.Holds(object.Route) || second.Holds(object.Service) {
		t.Error("Holds is wrong")
	}
	second.Apply(route("d", "d2.test")) // The cluster fails after this.
	second.restores("10.0.0.1 10.0.0.2 a.test b.test d2.test east")
	if second.Save(t.Context()) != 0 || second.Age() == 0 {
		t.Error("it takes saved objects for current ones")
	}
	second.Apply(slice("a", "10.0.0.2"))
	second.Listed(object.EndpointSlice)
	second.Listed(object.Route) // Routes may still wait for their Secrets.
	second.want("10.0.0.2 a.test b.test d2.test east")
	second.Apply(route("a", "a.test"))
	second.Synced()
	second.want("10.0.0.2 a.test d2.test east")
	if second.Save(t.Context()); second.Age() != 0 {
		t.Error("it is still on the saved state")
	}
	start(t, dir).restores("10.0.0.2 a.test d2.test")
}

func TestSilenceRestoresAndAgeWithdrawsTheAddresses(t *testing.T) {
	dir := t.TempDir()
	saving(t, dir, route("a", "a.test"), slice("a", "10.0.0.1"))
	r := start(t, dir)
	done := make(chan struct{})
	go func() {
		r.Await(t.Context())
		close(done)
	}()
	testkit.Eventually(t, func() error { return r.serves("10.0.0.1 a.test") })
	r.restored.Store(new(time.Now().Add(-61 * time.Minute)))
	testkit.Eventually(t, func() error { return r.serves("a.test") })
	expired := r.Expired()
	r.Apply(route("a", "a.test"), slice("a", "10.0.0.3"))
	r.Synced()
	testkit.Receive(t, done)
	if r.want("10.0.0.3 a.test"); !expired || r.Expired() {
		t.Error("Expired does not follow")
	}
}

func TestTheAgeIsSinceTheClusterWasLastSeen(t *testing.T) {
	dir, stale := t.TempDir(), 2*time.Hour
	r := start(t, dir, func(c *Config) { c.Stale = func() time.Duration { return stale } })
	r.Apply(route("a", "a.test"))
	r.Synced()
	r.Save(t.Context())
	start(t, dir).ignores("old, and --state-max-age is 1h0m0s")
	if stale = 0; r.Save(t.Context()) != 0 {
		t.Error("objects are written though none has changed")
	}
	start(t, dir).restores("a.test")
	start(t, dir, func(c *Config) { c.Scope = "https://other.test" }).ignores("this router serves https://other.test")

	// A confirmation counts only for its own file.
	stale = 2 * time.Hour
	r.Apply(route("b", "b.test"))
	r.Save(t.Context())
	start(t, dir).ignores("old, and")
	stale = -time.Hour
	r.Save(t.Context())
	start(t, dir).ignores("still to come")
}

func TestACutOrDamagedFileIsIgnored(t *testing.T) {
	dir := t.TempDir()
	saving(t, dir, route("a", "a.test"), slice("a", "10.0.0.1"))
	path := filepath.Join(dir, objectsFile)
	whole, err := os.ReadFile(path)
	testkit.Must(t, err)
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 4
		for _, text := range [][]byte{whole[:i], flipped} {
			testkit.Must(t, os.WriteFile(path, text, 0o600))
			start(t, dir).ignores(path + ": it is ")
		}
	}
}

func TestSavingRecovers(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	listed := errors.New("no API server")
	r := start(t, dir, func(c *Config) {
		c.List = func(context.Context) ([]object.Event, error) { return []object.Event{route("a", "a.test")}, listed }
	})
	r.Apply(route("a", "a.test"))
	r.Note("zone", []byte("east"))
	r.Synced()
	save := func(fails bool) {
		t.Helper()
		if r.Save(t.Context()); r.Failing() != fails {
			t.Fatal(r.logs.All())
		}
	}
	testkit.WriteFile(t, dir, "a file is in the way")
	save(true)
	for range 2 {
		testkit.Must(t, os.RemoveAll(dir))
		save(false)
		start(t, dir).restores("a.test east")
	}
	testkit.Must(t, os.Truncate(filepath.Join(dir, objectsFile), 40))
	r.Apply(route("b", "b.test"))
	save(true)
	listed = nil
	save(false)
	start(t, dir).restores("a.test b.test east")
}

func TestChurnIsSavedAtABoundedRate(t *testing.T) {
	dir := t.TempDir()
	r := start(t, dir, func(c *Config) { c.Interval = time.Hour })
	r.Apply(route("a", "first.test"))
	r.Synced()
	ctx, cancel := context.WithCancel(t.Context())
	var keeping sync.WaitGroup
	keeping.Go(func() { r.Keep(ctx) })
	testkit.Eventually(t, func() error {
		_, _, err := Read(r.cfg)
		return err
	})
	for i := range 1000 {
		r.Apply(route("a", fmt.Sprint(i, ".test")))
	}
	cancel()
	keeping.Wait()
	start(t, dir).restores("first.test")
}

// Each save of the child moves the first half of its routes to a new generation.
func TestAKillLosesOnlyTheSaveInProgress(t *testing.T) {
	const variable, routes = "TEST_SAVE_IN", 400
	padding := strings.Repeat("x", 1000)
	if dir := os.Getenv(variable); dir != "" {
		r := start(t, dir)
		r.Synced()
		for generation := 0; ; generation++ {
			for i := range routes / min(generation+1, 2) {
				r.Apply(route(strconv.Itoa(i), fmt.Sprint(generation, " ", padding)))
			}
			r.Save(t.Context())
			fmt.Println(generation)
		}
	}
	dir, random, drafts := t.TempDir(), rand.New(rand.NewPCG(1, 2)), 0
	for range testkit.Sized(25, 500) {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+dir)
		output, err := child.StdoutPipe()
		testkit.Must(t, errors.Join(err, child.Start()))
		lines, last := bufio.NewScanner(output), 0
		lines.Scan()
		time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
		testkit.Must(t, child.Process.Kill())
		for lines.Scan() {
			last++
		}
		_ = child.Wait() // It was killed.

		left, _ := filepath.Glob(filepath.Join(dir, ".draft-*"))
		drafts += len(left)
		r := start(t, dir)
		testkit.Must(t, r.cfg.Dir.Prepare())
		r.Restore()
		newest := r.served[route("0", "").Key]
		if len(r.served) != routes || newest != fmt.Sprint(last, " ", padding) && newest != fmt.Sprint(last+1, " ", padding) {
			t.Fatalf("after save %d there are %d routes, of generation %.4s: %v", last, len(r.served), newest, r.logs.All())
		}
		for i := range routes {
			if got := r.served[route(strconv.Itoa(i), "").Key]; i < routes/2 && got != newest || i >= routes/2 && got != "0 "+padding {
				t.Fatalf("route %d is of generation %.4s, and route 0 of %.4s", i, got, newest)
			}
		}
	}
	if t.Logf("%d kills came in the middle of a write", drafts); drafts == 0 {
		t.Error("that tests nothing")
	}
}

// The fixture was written by the first release that saved anything, and must
// never change. It also holds an object of a kind that does not exist.
func TestFormatOneIsStillRead(t *testing.T) {
	r := start(t, "testdata/format-1", func(c *Config) { c.MaxAge = 100 * 365 * 24 * time.Hour })
	r.restores(`10.0.0.1 10.0.0.2 172.30.0.1 blue not-a-key shop.test {"zone":"a","routers":["a","b"]}`)
	if asOf := *r.restored.Load(); !asOf.Equal(time.Date(2026, 1, 1, 0, 5, 0, 0, time.UTC)) {
		t.Errorf("it is as of %s", asOf)
	}
}

func FuzzObjects(f *testing.F) {
	fixture, err := os.ReadFile(filepath.Join("testdata/format-1", objectsFile))
	testkit.Must(f, err)
	f.Add(fixture[:len(fixture)-sha256.Size])
	f.Fuzz(func(t *testing.T, data []byte) {
		sum := sha256.Sum256(data)
		r, err := readObjects(bytes.NewReader(append(slices.Clone(data), sum[:]...)), int64(len(data)+len(sum)))
		if err != nil {
			return
		}
		total := 0
		_ = r.each(func(key object.Key, stored []byte) {
			total += len(stored)
			_ = (&object.Event{Key: key}).Decode(stored)
		})
		if total > len(data) {
			t.Errorf("%d bytes gave %d", len(data), total)
		}
	})
}
