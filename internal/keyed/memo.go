package keyed

import (
	"runtime"
	"sync"
	"weak"
)

// Memo finds what was made for a key, for as long as anything else holds that.
// It is empty when zero, and safe for concurrent use.
type Memo[K comparable, V any] sync.Map

// Get calls build unless the key has a value. An error is not remembered.
func (m *Memo[K, V]) Get(key K, build func(K) (*V, error)) (*V, error) {
	values := (*sync.Map)(m)
	if known, ok := values.Load(key); ok {
		if value := known.(weak.Pointer[V]).Value(); value != nil {
			return value, nil
		}
	}
	value, err := build(key)
	if value != nil && err == nil {
		known := weak.Make(value)
		values.Store(key, known)
		runtime.AddCleanup(value, func(key K) { values.CompareAndDelete(key, known) }, key)
	}
	return value, err
}
