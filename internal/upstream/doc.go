// Package upstream is the pods' side of the router: it chooses an endpoint for
// each exchange, connects to it, and learns from the outcome.
//
// The [Registry] holds an endpoint for each pod, port and way of trusting it,
// with its health and its connections. Routes of one namespace share it, and it
// lasts while any of them refers to it. A [Backend] is one route's use of
// endpoints, and outlives that route's edits. It publishes an immutable view,
// which is rebuilt when the route or an endpoint's health changes.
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
// only the endpoint's own mutex.
//
// Locks nest in this order: Backend.mu, Registry.mu, endpoint.mu, and then the
// leaves, which are those of the keeper, a queue and the probe scheduler.
package upstream
