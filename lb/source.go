package lb

import (
	"encoding/binary"
	"net/netip"

	"github.com/cespare/xxhash/v2"
)

// Hash returns a client's hash for [Source]. It is the same on every router,
// and for an IPv4 address and its mapped form.
func Hash(client netip.Addr) uint64 {
	b := client.As16()
	return mix(mix(binary.BigEndian.Uint64(b[:8])) ^ binary.BigEndian.Uint64(b[8:]))
}

func hashIDs[T Target](endpoints []Endpoint[T]) []uint64 {
	keys := make([]uint64, len(endpoints))
	for i, e := range endpoints {
		keys[i] = xxhash.Sum64String(e.ID)
	}
	return keys
}

// bySource is rendezvous hashing: the accepted target that scores highest with
// this client wins. Unlike a ring it is even without virtual nodes, and a client's
// second choice is where it will stay if its first is removed. Accept may be nil.
func (s *service[T]) bySource(hash uint64, accept func(T) bool) (best T, ok bool) {
	var highest uint64
	for i, key := range s.keys {
		if score := mix(key ^ hash); score >= highest && (accept == nil || accept(s.targets[i])) {
			best, highest, ok = s.targets[i], score, true
		}
	}
	return best, ok
}

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
