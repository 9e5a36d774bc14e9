// Package upstream is the pods' side of the router: it chooses an endpoint for
// each exchange, connects to it, and learns from the outcome.
//
// Package pool keeps an endpoint's connections, health says whether it can be
// reached, and pick chooses among a route's endpoints. The [Registry] joins the
// three, and a [Backend] is one route's use of them.
//
// A [Lease] is one exchange:
//
//	l.Begin(backend, want)
//	defer l.End()
//	for {
//		stream, err := l.Open()
//		...
//		if err = exchange(stream); err == nil || !l.Retry(err) {
//			return err
//		}
//	}
//
// On a pooled connection this allocates nothing, makes no system call, and takes
// only the pool's own mutex.
//
// Locks nest in this order: a queue's, the balancer's, a route's or the tracker's,
// an endpoint's, its pool's, and then the leaves.
package upstream
