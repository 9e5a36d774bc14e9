// Package prefetch asks the processor for memory before it is needed.
//
// A request follows a dozen pointers from its host to a pod's socket. With more
// routes than the cache holds, each is a miss that has to end before the next
// can begin, and together they cost more than parsing does. Naming the objects
// in advance lets the misses overlap; zonebench's routes scenario shows the gain.
//
// Nothing here reads or keeps alive what it names, so a stale hint is harmless.
package prefetch

import (
	"slices"
	"unsafe"
)

const (
	lineSize = 64
	maxLines = 8
	// countShift puts a number of lines above an address.
	countShift  = 56
	addressMask = 1<<countShift - 1
)

// Hint names a piece of memory. The zero Hint names none.
type Hint uint64

// Of names the object that p points to, if any.
func Of[T any](p *T) Hint { return span(unsafe.Pointer(p), unsafe.Sizeof(*p)) }

// Slice names the elements of s.
func Slice[T any](s []T) Hint {
	first := unsafe.SliceData(s)
	return span(unsafe.Pointer(first), uintptr(len(s))*unsafe.Sizeof(*first))
}

// String names the bytes of s.
func String(s string) Hint { return span(unsafe.Pointer(unsafe.StringData(s)), uintptr(len(s))) }

func span(p unsafe.Pointer, size uintptr) Hint {
	if p == nil || size == 0 {
		return 0
	}
	lines := (uintptr(p)%lineSize + size + lineSize - 1) / lineSize
	return Hint(uintptr(p)) | Hint(min(lines, maxLines))<<countShift
}

// First cuts the hint to its first lines.
func (h Hint) First(lines Hint) Hint { return h&addressMask | min(h>>countShift, lines)<<countShift }

// Fetch starts to load the memory, or the first 512 bytes of it, and does not wait.
func (h Hint) Fetch() {
	if h != 0 {
		fetch(uintptr(h&addressMask), int(h>>countShift))
	}
}

// List is the memory that some piece of work goes on to read.
type List []Hint

// Add appends the hints that are not there yet.
func (l *List) Add(hints ...Hint) {
	for _, h := range hints {
		if h != 0 && !slices.Contains(*l, h) {
			*l = append(*l, h)
		}
	}
}

// Fetch fetches every hint.
func (l List) Fetch() {
	for _, h := range l {
		h.Fetch()
	}
}
