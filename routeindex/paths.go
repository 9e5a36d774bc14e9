package routeindex

import (
	"cmp"
	"slices"
	"strings"
)

// paths holds the entries of one host.
type paths[V any] struct {
	root node[V]
	// entries are as they were given.
	entries []Entry[V]
}

// node is a node of a radix tree.
type node[V any] struct {
	// text is what the node adds to its parent's path. Only the root's is empty.
	text string
	// initials holds the first byte of each child's text.
	initials string
	children []node[V]
	// entries have the path that ends here, in the order given.
	entries []Entry[V]
}

// pattern is an entry's path as the tree holds it.
func (e Entry[V]) pattern() string {
	if strings.TrimLeft(e.Path, "/") == "" {
		return ""
	}
	return e.Path
}

// newPaths returns nil if there are no entries.
func newPaths[V any](entries []Entry[V]) *paths[V] {
	if len(entries) == 0 {
		return nil
	}
	entries = slices.Clip(slices.Clone(entries))
	byPattern := func(a, b Entry[V]) int { return strings.Compare(a.pattern(), b.pattern()) }
	sorted := entries
	if !slices.IsSortedFunc(sorted, byPattern) {
		sorted = sortByPattern(entries)
	}
	return &paths[V]{root: newNode(sorted, 0), entries: entries}
}

// sortByPattern returns a copy in which equal patterns keep their order. It sorts
// positions, since a stable sort in place moves each entry many times.
func sortByPattern[V any](entries []Entry[V]) []Entry[V] {
	patterns, order := make([]string, len(entries)), make([]int, len(entries))
	for i, e := range entries {
		patterns[i], order[i] = e.pattern(), i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(strings.Compare(patterns[a], patterns[b]), a-b) })
	sorted := make([]Entry[V], len(entries))
	for i, from := range order {
		sorted[i] = entries[from]
	}
	return sorted
}

// newNode builds the tree of sorted entries whose patterns agree up to start.
func newNode[V any](sorted []Entry[V], start int) node[V] {
	first, last := sorted[0].pattern(), sorted[len(sorted)-1].pattern()
	end := start
	for end < len(first) && first[end] == last[end] {
		end++
	}
	take := func(same func(pattern string) bool) []Entry[V] {
		n := 0
		for n < len(sorted) && same(sorted[n].pattern()) {
			n++
		}
		taken := sorted[:n]
		sorted = sorted[n:]
		return taken
	}

	n := node[V]{text: first[start:end], entries: take(func(p string) bool { return len(p) == end })}
	var initials []byte
	for len(sorted) > 0 {
		initial := sorted[0].pattern()[end]
		initials = append(initials, initial)
		n.children = append(n.children, newNode(take(func(p string) bool { return p[end] == initial }), end))
	}
	n.initials = string(initials)
	return n
}

// shortcut returns a value, and the classes for which every path leads to it.
func (p *paths[V]) shortcut() (value V, classes uint8) {
	if p.root.text != "" || len(p.root.children) > 0 {
		return value, 0
	}
	return p.root.entries[0].Value, p.root.entries[0].Classes
}

// match walks down as far as path leads, and returns the last entry that fit.
func (n *node[V]) match(path string, classes uint8) (value V, ok bool) {
	for end := 0; strings.HasPrefix(path[end:], n.text); {
		end += len(n.text)
		if end == len(path) || end == 0 || path[end] == '/' || path[end-1] == '/' {
			for i := range n.entries {
				if e := &n.entries[i]; e.Classes&classes != 0 {
					value, ok = e.Value, true
					break
				}
			}
		}
		if end == len(path) {
			break
		}
		child := strings.IndexByte(n.initials, path[end])
		if child < 0 {
			break
		}
		n = &n.children[child]
	}
	return value, ok
}
