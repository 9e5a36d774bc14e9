package lb

import (
	"encoding/binary"
	"math"
	"net/netip"

	"github.com/cespare/xxhash/v2"
)

// Hash returns a client's hash for [Source]. It is the same on every router,
// and for an IPv4 address and its mapped form.
func Hash(client netip.Addr) uint64 {
	b := client.As16()
	return mix(mix(binary.BigEndian.Uint64(b[:8])) ^ binary.BigEndian.Uint64(b[8:]))
}

// hashIDs returns the keys in the order of s.targets.
func (s *service[T]) hashIDs(endpoints []Endpoint[T]) []uint64 {
	keys := make([]uint64, 0, len(endpoints))
	for _, g := range s.groups {
		for _, e := range endpoints {
			if e.weight() == g.weight {
				keys = append(keys, xxhash.Sum64String(e.ID))
			}
		}
	}
	return keys
}

// bySource is rendezvous hashing: the accepted target that scores highest with
// this client wins. Unlike a ring it is even without virtual nodes, and a client's
// second choice is where it will stay if its first is removed. Accept may be nil.
func (s *service[T]) bySource(hash uint64, accept func(T) bool) (best T, ok bool) {
	keys, least := s.keys, math.Inf(1)
	for _, g := range s.groups {
		var winner T
		var highest uint64
		var found bool
		for i, t := range g.targets {
			if score := mix(keys[i] ^ hash); score >= highest && (accept == nil || accept(t)) {
				winner, highest, found = t, score, true
			}
		}
		if keys = keys[len(g.targets):]; len(s.groups) == 1 {
			return winner, found
		}
		// The logarithm of a uniform score is an exponential wait, and of such waits
		// each is the shortest in proportion to its rate.
		if wait := -math.Log((float64(highest)+1)/(1<<64)) / g.weight; found && wait < least {
			best, least, ok = winner, wait, true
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
