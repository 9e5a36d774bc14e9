// Package table is the compiled form of the router's configuration: plain,
// immutable data with no Kubernetes types and no live state.
//
// The compiler turns objects into a stream of [Change] values, and the proxy
// applies them. Nothing here is modified after it has been handed over.
package table

// ID names a route.
type ID struct{ Namespace, Name string }

// String returns namespace/name.
func (id ID) String() string { return id.Namespace + "/" + id.Name }

// Change puts one route into service, replaces it or withdraws it.
type Change struct {
	ID ID
	// Route is nil when the route is withdrawn. It is the same pointer as in
	// the previous change when only the backend differs, which lets the proxy
	// leave its index alone.
	Route *Route
	// Backend is nil exactly when Route is.
	Backend *Backend
}
