package routeindex

import (
	"slices"
	"strings"
)

// paths holds the entries of one host.
type paths[V any] struct {
	root node[V]
	// given has the entries as Set had them. It is nil after an Update.
	given []Entry[V]
}

// node is a node of a radix tree. It is never changed: an edit copies the nodes
// on its way down, and shares all others.
type node[V any] struct {
	// text is what the node adds to its parent's path. Only the root's is empty.
	text string
	// initials holds the first byte of each child's text.
	initials string
	children []node[V]
	// entries have the path that ends here, in the order given.
	entries []Entry[V]
}

// pattern returns a path as the tree holds it.
func pattern(path string) string {
	if strings.TrimLeft(path, "/") == "" {
		return ""
	}
	return path
}

// with returns the paths in which edit has replaced the entries of one path.
// Both p and the result are nil for a host without entries.
func (p *paths[V]) with(path string, edit func([]Entry[V]) []Entry[V]) *paths[V] {
	next := new(paths[V])
	if p != nil {
		next.root = p.root
	}
	if next.root = next.root.with(pattern(path), edit); len(next.root.entries)+len(next.root.children) == 0 {
		return nil
	}
	return next
}

// with edits the entries of the path that continues n's own with rest.
func (n node[V]) with(rest string, edit func([]Entry[V]) []Entry[V]) node[V] {
	if rest == "" {
		n.entries = edit(slices.Clone(n.entries))
		return n
	}
	i := strings.IndexByte(n.initials, rest[0])
	if i < 0 {
		i, n.initials = len(n.children), n.initials+rest[:1]
		n.children = slices.Concat(n.children, []node[V]{{text: rest}})
	} else {
		n.children = slices.Clone(n.children)
	}
	child, shared := n.children[i], 0
	for shared < min(len(rest), len(child.text)) && rest[shared] == child.text[shared] {
		shared++
	}
	if shared < len(child.text) {
		child.text = child.text[shared:]
		child = node[V]{text: rest[:shared], initials: child.text[:1], children: []node[V]{child}}
	}
	switch child = child.with(rest[shared:], edit); {
	case len(child.entries) > 0 || len(child.children) > 1:
		n.children[i] = child
	case len(child.children) == 1:
		n.children[i] = child.children[0]
		n.children[i].text = child.text + child.children[0].text
	default:
		n.children, n.initials = slices.Delete(n.children, i, i+1), n.initials[:i]+n.initials[i+1:]
	}
	return n
}

func (n *node[V]) appendEntries(all []Entry[V]) []Entry[V] {
	all = append(all, n.entries...)
	for i := range n.children {
		all = n.children[i].appendEntries(all)
	}
	return all
}

// shortcut returns a value, and the classes for which every path leads to it.
func (p *paths[V]) shortcut() (value V, classes uint8) {
	if len(p.root.children) > 0 {
		return value, 0
	}
	return p.root.entries[0].Value, p.root.entries[0].Classes
}

// match returns the deepest entry that fits path and is accepted. The node's own
// path is path[:end].
func (n *node[V]) match(path string, end int, classes uint8, accept func(V) bool) (value V, ok bool) {
	if end < len(path) {
		if i := strings.IndexByte(n.initials, path[end]); i >= 0 && strings.HasPrefix(path[end:], n.children[i].text) {
			if value, ok = n.children[i].match(path, end+len(n.children[i].text), classes, accept); ok {
				return value, true
			}
		}
		if end > 0 && path[end] != '/' && path[end-1] != '/' {
			return value, false
		}
	}
	for i := range n.entries {
		if e := &n.entries[i]; e.Classes&classes != 0 && accept(e.Value) {
			return e.Value, true
		}
	}
	return value, false
}
