package budget

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
)

func TestMetersAddUpAndGiveBack(t *testing.T) {
	meters := make([]Meter, 64)
	var working sync.WaitGroup
	for i := range meters {
		working.Go(func() { meters[i].Add(5000); meters[i].Add(-2000) })
	}
	working.Wait()
	if total := process.settle(0); total != 64*3000 {
		t.Errorf("the total is %d", total)
	}
	for i := range meters {
		working.Go(meters[i].Close)
		working.Go(func() { meters[i].Add(700); meters[i].Close() })
	}
	working.Wait()
	if total := process.settle(0); total != 0 || meters[0].Bytes() != 0 {
		t.Errorf("%d are left", total)
	}
}

// hoard is a subject of one tenant, whose lines are a MiB each.
type hoard struct{ meters [200]Meter }

func (h *hoard) Contended(Resource) int { return 0 }
func (h *hoard) CloseIdle()             {}
func (h *hoard) Shed(i uint32)          { h.meters[i].Close() }

func (h *hoard) Census(census []Holding) []Holding {
	for i := range h.meters {
		census = append(census, Holding{Tenant: shop, Bytes: h.meters[i].Bytes(), Holder: h, Stream: uint32(i)})
	}
	return census
}

func TestAwaitingHoldsTheTotalWithinTheRoom(t *testing.T) {
	h := new(hoard)
	g := Start(Config{Limit: func() int64 { return 100 << 20 }}, h, zap.NewNop())
	defer g.Stop()
	for i := range h.meters {
		Await(Exhausted, func() bool { return false })
		h.meters[i].Add(1 << 20)
		defer h.meters[i].Close()
		var total int64
		for j := range h.meters {
			total += h.meters[j].Bytes()
		}
		if total > 61<<20 {
			t.Fatalf("%d MiB are held", total>>20)
		}
	}
	if !g.admits(blog) || g.stats.actions[Memory][evict].Load() < 139 {
		t.Errorf("another tenant admitted: %v; evicted: %d", g.admits(blog), g.stats.actions[Memory][evict].Load())
	}
}

func TestTheBaseFollowsOnlyWhatACollectionProves(t *testing.T) {
	var b base
	for i, step := range []struct {
		cycles                   uint64
		footprint, charged, want int64
	}{
		{1, 20, 0, 20},
		{1, 90, 0, 20},  // no collection yet
		{2, 50, 80, 20}, // much of the charge is the kernel's
		{3, 50, 0, 20},  // pools
		{4, 20, 0, 20},
		{5, 20, 0, 20},
		{6, 70, 10, 60}, // more routes
		{7, 30, 10, 30},
	} {
		if b.update(step.cycles, step.footprint, step.charged); b.bytes != step.want {
			t.Errorf("step %d: the base is %d, want %d", i, b.bytes, step.want)
		}
	}
}

func TestTheHeapLeavesRoomInAContainer(t *testing.T) {
	for total, want := range map[int64]int64{48: 24, 128: 96, 512: 435} {
		if got := heapWithin(total<<20) >> 20; got != want {
			t.Errorf("%d MiB leave the heap %d, want %d", total, got, want)
		}
	}
}

func TestQuota(t *testing.T) {
	q := Quota{caps: Caps{Default: 3, ByNamespace: map[string]int{"free": 0, "small": 1}}}
	shares := make([]Share, 50)
	take := func(namespace string) int64 {
		var taken atomic.Int64
		var working sync.WaitGroup
		for i := range shares {
			working.Go(func() {
				if q.Take(&shares[i], namespace) {
					taken.Add(1)
				}
			})
		}
		working.Wait()
		return taken.Load()
	}
	// Each share keeps its place when asked again, and gives it up when it moves.
	for _, step := range []struct {
		namespace string
		want      int64
	}{{"any", 3}, {"any", 3}, {"free", 50}, {"small", 1}, {"free", 50}, {"any", 3}} {
		if got := take(step.namespace); got != step.want {
			t.Errorf("%s has %d places, want %d", step.namespace, got, step.want)
		}
	}
	for i := range shares {
		shares[i].Release()
	}
	if n := q.countOf("any").inUse.Load(); n != 0 {
		t.Errorf("%d places are still taken", n)
	}
}

func TestPermitsComeBackAtTheEndOrInTime(t *testing.T) {
	var g Governor
	began, other := time.Now(), new(Share)
	want := func(n int) {
		t.Helper()
		got := 0
		for g.permits.take(other) {
			got++
		}
		if got != n {
			t.Fatalf("%d permits were free, want %d", got, n)
		}
	}
	var early, late Share
	g.permits.renew(began, 12*inputBuffer)
	g.permits.take(&early)
	g.permits.take(&late)
	want(10)
	g.Leave(&early)
	want(1)
	if !g.permits.renew(began.Add(permitTime), 0) {
		t.Error("nobody is said to have waited")
	}
	g.Leave(&late) // its permit has come back already
	want(minPermits)
}
