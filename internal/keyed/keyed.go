// Package keyed has a map for values that hold their own keys.
//
// A Go map would repeat each key, and a route's is three strings. This one keeps
// a hash instead, and takes less than a third of the memory.
package keyed

import "hash/maphash"

// Value is a pointer to something whose key never changes.
type Value[K comparable] interface {
	comparable
	MapKey() K
}

// Map is empty when zero. It is not safe for concurrent use.
type Map[K comparable, V Value[K]] struct {
	byHash map[uint32]V
	// collided holds the values whose hash was taken.
	collided map[K]V
}

var seed = maphash.MakeSeed()

func hash[K comparable](key K) uint32 { return uint32(maphash.Comparable(seed, key)) }

// Get returns nil if there is no such value.
func (m *Map[K, V]) Get(key K) V {
	if v, ok := m.byHash[hash(key)]; ok && v.MapKey() == key {
		return v
	}
	return m.collided[key]
}

// Put adds a value, or replaces the one with its key.
func (m *Map[K, V]) Put(v V) {
	if m.byHash == nil {
		m.byHash = map[uint32]V{}
	}
	key := v.MapKey()
	h := hash(key)
	if old, taken := m.byHash[h]; !taken || old.MapKey() == key {
		m.byHash[h] = v
		delete(m.collided, key)
	} else if m.collided == nil {
		m.collided = map[K]V{key: v}
	} else {
		m.collided[key] = v
	}
}

// Delete removes a value, if it is there.
func (m *Map[K, V]) Delete(key K) {
	h := hash(key)
	if v, ok := m.byHash[h]; ok && v.MapKey() == key {
		delete(m.byHash, h)
	}
	delete(m.collided, key)
}

// Len returns the number of values.
func (m *Map[K, V]) Len() int { return len(m.byHash) + len(m.collided) }

// All yields the values in no order.
func (m *Map[K, V]) All(yield func(V) bool) {
	for _, v := range m.byHash {
		if !yield(v) {
			return
		}
	}
	for _, v := range m.collided {
		if !yield(v) {
			return
		}
	}
}
