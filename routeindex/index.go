// Package routeindex maps a request's host and path to a value, by the rules of
// OpenShift Routes.
//
// An [Index] is immutable. Any number of goroutines may read it, and a lookup
// takes no lock and allocates nothing. To change it, [Index.Edit] it and publish
// the result through an atomic pointer; the two versions share all that the edit
// left alone.
//
// A host is matched exactly, and then as "*.parent", which stands for exactly
// one label. Under a host the longest matching path wins. Paths are compared as
// raw bytes, a whole segment at a time:
//
//	"" or only slashes   matches everything
//	/a                   matches /a and /a/..., not /ab
//	/a/                  matches /a/..., not /a
//
// Hosts sit in a hash table whose seed is random, so that no choice of names
// can make it slow. A host's paths sit in a radix tree, so a lookup's cost
// follows the length of the request's path and not the number of routes.
package routeindex

import "strings"

// Entry is one route under a host.
type Entry[V any] struct {
	Path string
	// Classes is a set of bits whose meaning is the caller's, such as one for
	// each listener. A lookup sees only the entries that share a bit with it.
	Classes uint8
	Value   V
}

// Index is an immutable set of hosts with their entries. A nil *Index is empty.
type Index[V any] struct {
	exact *table[V]
	// wildcard is keyed by the parent domain.
	wildcard *table[V]
}

// Lookup returns the best entry among those in one of the given classes. Of
// entries with the same path, that is the first given to [Editor.Set]. If the
// exact host has none that matches, the wildcard is still tried.
//
// The host must be in lower case, without a port or a trailing dot, and the
// path without its query. Neither is retained.
func (x *Index[V]) Lookup(host, path string, classes uint8) (value V, ok bool) {
	if x == nil {
		return value, false
	}
	if value, ok = x.exact.lookup(host, path, classes); ok || x.wildcard == nil {
		return value, ok
	}
	if dot := strings.IndexByte(host, '.'); dot > 0 {
		return x.wildcard.lookup(host[dot+1:], path, classes)
	}
	return value, false
}

// Entries returns what was set under exactly this host or "*.parent", in the
// order given. The caller must not modify the slice; appending to it is safe.
func (x *Index[V]) Entries(host string) []Entry[V] {
	if x == nil {
		return nil
	}
	t := x.exact
	host, wildcard := strings.CutPrefix(host, "*.")
	if wildcard {
		t = x.wildcard
	}
	if s := t.find(host); s != nil {
		return s.paths.entries
	}
	return nil
}

// Editor collects changes to an index. It is for one goroutine at a time.
type Editor[V any] struct {
	base            Index[V]
	exact, wildcard changes[V]
}

// Edit starts a new version of the index, which itself never changes.
func (x *Index[V]) Edit() *Editor[V] {
	e := &Editor[V]{exact: changes[V]{}, wildcard: changes[V]{}}
	if x != nil {
		e.base = *x
	}
	return e
}

// Set replaces the entries of a host, or of a wildcard written "*.parent". With
// no entries it deletes the host. The slice is copied.
func (e *Editor[V]) Set(host string, entries []Entry[V]) {
	if parent, wildcard := strings.CutPrefix(host, "*."); wildcard {
		e.wildcard[parent] = newPaths(entries)
	} else {
		e.exact[host] = newPaths(entries)
	}
}

// Index returns the edited index. Further edits continue from it.
func (e *Editor[V]) Index() *Index[V] {
	x := &Index[V]{exact: e.base.exact.with(e.exact), wildcard: e.base.wildcard.with(e.wildcard)}
	*e = *x.Edit()
	return x
}
