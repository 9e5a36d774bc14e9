package keyed

import (
	"math/rand/v2"
	"testing"
)

type item struct{ key, version int }

func (i *item) MapKey() int { return i.key }

// colliding returns pairs of keys that have the same hash.
func colliding(pairs int) (keys []int) {
	seen := map[uint32]int{}
	for key := 0; len(keys) < 2*pairs; key++ {
		if other, ok := seen[hash(key)]; ok {
			keys = append(keys, other, key)
		}
		seen[hash(key)] = key
	}
	return keys
}

func TestItAgreesWithAMapWhenHashesCollide(t *testing.T) {
	keys, random := colliding(3), rand.New(rand.NewPCG(1, 2))
	var m Map[int, *item]
	want := map[int]*item{}
	for step := range 2000 {
		if key := keys[random.IntN(len(keys))]; random.IntN(2) == 0 {
			m.Delete(key)
			delete(want, key)
		} else {
			want[key] = &item{key, step}
			m.Put(want[key])
		}
		for _, key := range keys {
			if got := m.Get(key); got != want[key] {
				t.Fatalf("step %d: got %v, want %v", step, got, want[key])
			}
		}
		listed := 0
		for v := range m.All {
			if listed++; v != want[v.key] {
				t.Fatalf("step %d: %v is listed", step, v)
			}
		}
		if listed != len(want) || m.Len() != len(want) {
			t.Fatalf("step %d: %d listed and %d counted, want %d", step, listed, m.Len(), len(want))
		}
	}
}
