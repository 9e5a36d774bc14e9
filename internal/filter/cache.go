package filter

import (
	"crypto/sha256"
	"encoding/binary"
	"sync"

	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Cache remembers the outcomes of costly checks, under digests of what was checked.
// The zero value is ready for use.
type Cache[V any] struct {
	mu      sync.Mutex
	entries map[Digest]cached[V]
}

type cached[V any] struct {
	value V
	until netio.Instant
}

// MaxCached is the most entries that a [Cache] holds.
const MaxCached = 1024

// Digest stands for some secret texts.
type Digest [sha256.Size]byte

// DigestOf returns a digest that differs for each list of texts.
func DigestOf(texts ...string) Digest {
	all := make([]byte, 0, 1024)
	for _, text := range texts {
		all = append(binary.AppendUvarint(all, uint64(len(text))), text...)
	}
	return sha256.Sum256(all)
}

// Get returns what was put, unless its time is up.
func (c *Cache[V]) Get(key Digest, now netio.Instant) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; now < e.until {
		return e.value, true
	}
	return value, false
}

// Put makes room by forgetting any one entry.
func (c *Cache[V]) Put(key Digest, value V, until netio.Instant) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[Digest]cached[V]{}
	}
	for other := range c.entries {
		if len(c.entries) < MaxCached {
			break
		}
		delete(c.entries, other)
	}
	c.entries[key] = cached[V]{value, until}
}
