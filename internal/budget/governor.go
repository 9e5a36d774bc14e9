package budget

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// Config holds a [Governor]'s settings.
type Config struct {
	// Limit returns the memory for Go's runtime and the sockets. It is required,
	// and is asked again now and then, since a container can be resized.
	Limit                                   func() int64
	NamespaceConnections, NamespaceRequests Caps
}

// Subject is what a [Governor] governs.
type Subject interface {
	// Census appends a line for all that clients hold.
	Census([]Holding) []Holding
	// Contended returns how many connections or descriptors the namespaces have to
	// share. It returns zero if they are not short, or there is only one namespace.
	Contended(Resource) (capacity int)
}

// Governor keeps a subject within its resources.
type Governor struct {
	// Connections and Requests are the namespaces' caps.
	Connections, Requests Quota
	// refused is nil unless some tenants get no new work.
	refused atomic.Pointer[map[Tenant]Resource]

	limit      func() int64
	subject    Subject
	log        *zap.Logger
	wake       chan struct{}
	stop, done chan struct{}
	permits    permits
	stats      stats

	// The rest belongs to the governor's goroutine.
	base     base
	census   []Holding
	limitAt  time.Time
	peak     int64 // the most that was charged since memory was last returned
	busyAt   time.Time
	loggedAt [resources][actions]time.Time
}

// Start starts a governor. Stop must follow.
func Start(config Config, subject Subject, log *zap.Logger) *Governor {
	g := &Governor{
		limit: config.Limit, subject: subject, log: log, base: newBase(),
		wake: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}),
	}
	g.Connections.caps, g.Requests.caps = config.NamespaceConnections, config.NamespaceRequests
	process.join(g)
	used, room := g.measure(time.Now())
	g.permits.renew(time.Now(), room-used)
	go g.run()
	return g
}

// Stop ends the governor. It may be called only once.
func (g *Governor) Stop() {
	close(g.stop)
	<-g.done
	process.leave(g)
}

func (g *Governor) admits(t *Tenant) bool {
	refused := g.refused.Load()
	if refused == nil {
		return true
	}
	resource, found := (*refused)[*t]
	if found {
		g.stats.actions[resource][refuse].Add(1)
	}
	return !found
}

// How long the governor waits, unless the total grows or it is woken.
const (
	calmInterval   = time.Second
	shortInterval  = 100 * time.Millisecond
	urgentInterval = 10 * time.Millisecond
	limitInterval  = 10 * time.Second
	logInterval    = 10 * time.Second
)

func (g *Governor) run() {
	defer close(g.done)
	timer := time.NewTimer(calmInterval)
	defer timer.Stop()
	for {
		select {
		case <-g.stop:
			return
		case <-g.wake:
		case <-timer.C:
		}
		began := time.Now()
		interval := g.round(began)
		process.prolongSurge(began, g.permits.renew(began, g.stats.room.Load()-g.stats.used.Load()))
		if Surging() {
			interval = urgentInterval
		}
		process.endRound()
		// A large census must not take much of the CPU, however often it is asked for.
		if took := time.Since(began); !Reached(Exhausted) {
			interval = min(max(interval, 10*took), calmInterval)
			time.Sleep(min(4*took, urgentInterval))
		}
		timer.Reset(interval)
	}
}

// measure brings the room up to date, and returns it with what is charged.
func (g *Governor) measure(now time.Time) (used, room int64) {
	if now.Sub(g.limitAt) >= limitInterval {
		g.limitAt = now
		g.stats.limit.Store(g.limit())
	}
	limit := g.stats.limit.Load()
	g.base.measure(process.settle(roomWithin(limit, g.base.bytes)))
	room = roomWithin(limit, g.base.bytes)
	used = process.settle(room)
	g.stats.room.Store(room)
	g.stats.used.Store(used)
	return used, room
}

// round does what is due, and returns when to look again.
func (g *Governor) round(now time.Time) time.Duration {
	used, room := g.measure(now)
	capacities := [resources]int64{room, int64(g.subject.Contended(Connections)), int64(g.subject.Contended(Descriptors))}
	contended := capacities[Connections]+capacities[Descriptors] > 0
	g.returnMemory(now, used, room)

	// A census also finds what the kernel has queued unasked, which can be several
	// times what is charged. So it begins well before anything is short.
	if used < room/8 && !contended && !Surging() {
		g.census = nil
		g.publish(nil)
		return calmInterval
	}
	g.census = g.subject.Census(g.census[:0])
	defer clear(g.census)
	used, _ = g.measure(now)

	refused := map[Tenant]Resource{}
	for r, capacity := range capacities {
		p := plan{resource: Resource(r), capacity: capacity, census: g.census}
		if p.resource == Memory {
			p.used = used
		} else {
			for i := range g.census {
				p.used += p.resource.of(&g.census[i])
			}
		}
		if capacity > 0 && p.reached(ClosingIdle) {
			p.make()
			g.carryOut(&p, now, refused)
		}
	}
	g.publish(refused)
	switch {
	case Reached(Pausing):
		return urgentInterval
	case Reached(ClosingIdle), contended:
		return shortInterval
	}
	return calmInterval
}

func (g *Governor) publish(refused map[Tenant]Resource) {
	if len(refused) > 0 {
		g.refused.Store(&refused)
	} else if g.refused.Load() != nil {
		g.refused.Store(nil)
	}
}

func (g *Governor) carryOut(p *plan, now time.Time, refused map[Tenant]Resource) {
	var heaviest Tenant
	for tenant, excess := range p.refused {
		if refused[tenant] = p.resource; excess > p.refused[heaviest] {
			heaviest = tenant
		}
	}
	if len(p.refused) > 0 {
		g.report(p, refuse, now, &Holding{Tenant: &heaviest})
	}
	for _, v := range p.victims {
		g.stats.actions[p.resource][v.action].Add(1)
		g.report(p, v.action, now, v.Holding)
		if v.action == closeIdle {
			v.Holder.CloseIdle()
		} else {
			v.Holder.Shed(v.Stream)
		}
	}
}

// report logs an action, with the first that it was taken against.
func (g *Governor) report(p *plan, a action, now time.Time, first *Holding) {
	last := &g.loggedAt[p.resource][a]
	if now.Sub(*last) < logInterval {
		return
	}
	*last = now
	fields := []zap.Field{zap.Stringer("resource", p.resource), zap.Int64("capacity", p.capacity)}
	if t := first.Tenant; t != nil {
		fields = append(fields, zap.String("namespace", t.Namespace), zap.String("route", t.Name))
	}
	if first.Client.IsValid() {
		fields = append(fields, zap.Stringer("client", first.Client))
	}
	g.log.Warn("overloaded: "+[...]string{
		closeIdle:    "closing idle connections",
		resetStalled: "resetting stalled transfers",
		refuse:       "refusing the new work of routes beyond their share",
		evict:        "resetting the work of the heaviest routes and clients",
	}[a], fields...)
}

// returnMemory gives the system back what a flood has left behind. A quiet router
// makes so little garbage that the collector might not run for minutes.
func (g *Governor) returnMemory(now time.Time, used, room int64) {
	const (
		settled = 2 * time.Second
		least   = 32 << 20
	)
	if g.peak = max(g.peak, used); used > g.peak/4 {
		g.busyAt = now
		return
	}
	// A collection takes time in proportion to the base, so it has to be worth that.
	if now.Sub(g.busyAt) >= settled && g.peak >= min(room/2, max(least, g.base.bytes/2)) {
		g.peak = used
		go func() { // the next flood may begin meanwhile
			runtime.GC() // pooled buffers outlive one
			debug.FreeOSMemory()
		}()
	}
}
