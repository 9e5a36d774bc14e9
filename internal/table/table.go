// Package table is the compiled form of the router's configuration: plain,
// immutable data that knows no API and has no live state.
//
// Each API lowers its objects to a [Route]. The compiler turns those into a
// stream of [Change] values, and the proxy applies them. Nothing here is modified
// after it has been handed over.
package table

// ID names the owner of a route, whose status and metrics it has. Without a
// Kind it also names other objects, where the context says what they are.
type ID struct {
	// Kind is empty for an OpenShift Route, and for what the operator gives directly.
	Kind            string
	Namespace, Name string
}

// String returns namespace/name.
func (id ID) String() string { return id.Namespace + "/" + id.Name }

// Label returns the name, as Kind/name if there is a kind. Within a namespace no two owners have the same.
func (id ID) Label() string {
	if id.Kind == "" {
		return id.Name
	}
	return id.Kind + "/" + id.Name
}

// Change puts one route into service, replaces it or withdraws it.
type Change struct {
	ID ID
	// Route is nil when the route is withdrawn. It is the same pointer as in
	// the previous change when only the backends differ, which lets the proxy
	// leave its index alone.
	Route *Route
	// Backends are those that the route's targets number.
	Backends []*Backend
}
