package routeindex

import "hash/maphash"

// pageCount balances the two things that an edit copies: the table's directory,
// and one page, which are of like size at 100,000 hosts. Because it is fixed,
// no edit ever rehashes the whole table.
const pageCount = 512

var seed = maphash.MakeSeed()

// table is an immutable hash table of hosts. A nil *table is empty.
//
// A trie of hashes would copy less per edit, but costs a cache miss per level.
// Here the directory stays cached, and a lookup waits for one slot and then for
// the host's bytes, which only confirm what the slot's tag has predicted.
type table[V any] struct {
	pages [pageCount]page[V]
	hosts int
}

// page is probed linearly, and is at most half full. It is never changed, only
// built anew, so it needs no tombstones and no room to grow.
type page[V any] []slot[V]

type slot[V any] struct {
	tag uint32
	// Most hosts have one route, without a path. A lookup in any of the classes
	// of shortcut gets value whatever its path, and so never loads paths.
	shortcut uint8
	host     string
	value    V
	// paths is nil in a free slot.
	paths *paths[V]
}

// changes holds the new paths of hosts, nil for one to be deleted.
type changes[V any] map[string]*paths[V]

// locate splits a host's hash into a page number and a tag.
func locate(host string) (number int, tag uint32) {
	hash := maphash.String(seed, host)
	return int(hash % pageCount), uint32(hash >> 32)
}

// home scales a tag to the slot at which probing starts.
func (p page[V]) home(tag uint32) int { return int(uint64(tag) * uint64(len(p)) >> 32) }

func (p page[V]) next(i int) int {
	if i++; i == len(p) {
		return 0
	}
	return i
}

func (t *table[V]) find(host string) *slot[V] {
	if t == nil {
		return nil
	}
	number, tag := locate(host)
	p := t.pages[number]
	if len(p) == 0 {
		return nil
	}
	for i := p.home(tag); p[i].paths != nil; i = p.next(i) {
		if s := &p[i]; s.tag == tag && s.host == host {
			return s
		}
	}
	return nil
}

func (t *table[V]) lookup(host, path string, classes uint8, accept func(V) bool) (value V, ok bool) {
	s := t.find(host)
	switch {
	case s == nil:
		return value, false
	case s.shortcut&classes != 0 && accept(s.value):
		return s.value, true
	}
	return s.paths.root.match(path, 0, classes, accept)
}

// with returns a table that has the changes, and shares every other page.
func (t *table[V]) with(c changes[V]) *table[V] {
	if len(c) == 0 {
		return t
	}
	next := new(table[V])
	if t != nil {
		*next = *t
	}
	added := map[int][]slot[V]{}
	for host, paths := range c {
		number, tag := locate(host)
		slots := added[number]
		if paths != nil {
			s := slot[V]{tag: tag, host: host, paths: paths}
			s.value, s.shortcut = paths.shortcut()
			slots = append(slots, s)
		}
		added[number] = slots
	}
	for number, slots := range added {
		old := next.pages[number]
		next.pages[number] = old.with(slots, c)
		next.hosts += (len(next.pages[number]) - len(old)) / slotsPerHost
	}
	if next.hosts == 0 {
		return nil
	}
	return next
}

const slotsPerHost = 2

// with builds a page of the added slots and those of p that c does not name.
func (p page[V]) with(added []slot[V], c changes[V]) page[V] {
	kept := make([]*slot[V], 0, len(p)/slotsPerHost+len(added))
	for i := range added {
		kept = append(kept, &added[i])
	}
	for i := range p {
		if s := &p[i]; s.paths != nil {
			if _, changed := c[s.host]; !changed {
				kept = append(kept, s)
			}
		}
	}
	next := make(page[V], len(kept)*slotsPerHost)
	for _, s := range kept {
		i := next.home(s.tag)
		for next[i].paths != nil {
			i = next.next(i)
		}
		next[i] = *s
	}
	return next
}
