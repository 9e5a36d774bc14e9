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

import (
	"slices"
	"strings"
)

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
	return x.Find(host, path, classes, func(_ V, labels int) bool { return labels <= 1 })
}

// AnyHost is the number of labels that the wildcard "*." stands for, which is
// tried last. It is greater than any other.
const AnyHost = 1 << 30

// maxName is the length of the longest DNS name (RFC 1035, 2.3.4).
const maxName = 253

// Find is [Index.Lookup] for a caller with conditions of its own. It offers
// accept each entry that matches, the best first, until one is taken. After the
// exact host it tries the wildcards of ever more labels, and tells accept how
// many labels an entry's wildcard stands for. An entry may be offered twice.
func (x *Index[V]) Find(host, path string, classes uint8, accept func(value V, labels int) bool) (value V, ok bool) {
	if x == nil {
		return value, false
	}
	labels := 0
	here := func(value V) bool { return accept(value, labels) }
	if value, ok = x.exact.lookup(host, path, classes, here); ok || x.wildcard == nil {
		return value, ok
	}
	for dot := strings.IndexByte(host, '.'); dot > 0 && dot < len(host)-1; dot = strings.IndexByte(host, '.') {
		if host, labels = host[dot+1:], labels+1; len(host) <= maxName {
			if value, ok = x.wildcard.lookup(host, path, classes, here); ok {
				return value, true
			}
		}
	}
	labels = AnyHost
	return x.wildcard.lookup("", path, classes, here)
}

// Entries returns what was set under exactly this host or "*.parent", in the
// order given, or by path after an [Editor.Update]. The caller must not modify
// the slice; appending to it is safe.
func (x *Index[V]) Entries(host string) []Entry[V] {
	switch p := x.paths(host); {
	case p == nil:
		return nil
	case p.given == nil:
		return p.root.appendEntries(nil)
	default:
		return p.given
	}
}

// Has reports whether anything is set under exactly this host or "*.parent".
func (x *Index[V]) Has(host string) bool { return x.paths(host) != nil }

func (x *Index[V]) paths(host string) *paths[V] {
	if x == nil {
		return nil
	}
	t := x.exact
	host, wildcard := strings.CutPrefix(host, "*.")
	if wildcard {
		t = x.wildcard
	}
	if s := t.find(host); s != nil {
		return s.paths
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
	var p *paths[V]
	for _, entry := range entries {
		p = p.with(entry.Path, func(same []Entry[V]) []Entry[V] { return append(same, entry) })
	}
	if p != nil {
		p.given = slices.Clip(slices.Clone(entries))
	}
	changed, key := e.changesOf(host)
	changed[key] = p
}

// Update replaces the entries that have one path of a host by what edit makes
// of a copy of them. Its cost does not grow with the host's other paths.
func (e *Editor[V]) Update(host, path string, edit func([]Entry[V]) []Entry[V]) {
	changed, key := e.changesOf(host)
	p, again := changed[key]
	if !again {
		p = e.base.paths(host)
	}
	changed[key] = p.with(path, edit)
}

func (e *Editor[V]) changesOf(host string) (_ changes[V], key string) {
	if parent, wildcard := strings.CutPrefix(host, "*."); wildcard {
		return e.wildcard, parent
	}
	return e.exact, host
}

// Index returns the edited index. Further edits continue from it.
func (e *Editor[V]) Index() *Index[V] {
	x := &Index[V]{exact: e.base.exact.with(e.exact), wildcard: e.base.wildcard.with(e.wildcard)}
	*e = *x.Edit()
	return x
}
