package netio

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/zonerouter/zonerouter/internal/budget"
)

// BufferSize is the size of a [Buffer].
const BufferSize = 64 << 10

// Buffer is borrowed while bytes move, and never held by an idle connection.
type Buffer [BufferSize]byte

// GetBuffer borrows a buffer, which holds whatever its last user left in it.
func GetBuffer() *Buffer { return (*Buffer)(Borrow(BufferSize)) }

// Release returns the buffer. Nothing may refer to it afterwards.
func (b *Buffer) Release() { Return(b[:]) }

const smallestBuffer = 1 << 10

// buffers has a pool for each power of two from smallestBuffer to BufferSize.
// They hold pointers to the first byte, since a slice would cost an allocation.
var buffers [7]sync.Pool

func sizeClass(size int) int { return bits.Len(uint(max(size, 1)-1) / smallestBuffer) }

// Borrow is GetBuffer for at least size bytes, and less than twice as many.
func Borrow(size int) []byte {
	class := sizeClass(size)
	if size = smallestBuffer << class; class < len(buffers) {
		if first, ok := buffers[class].Get().(*byte); ok {
			return unsafe.Slice(first, size)
		}
	}
	return make([]byte, size)
}

// Return takes back what Borrow has lent. Nothing may refer to it afterwards.
func Return(p []byte) {
	if class := sizeClass(cap(p)); class < len(buffers) {
		buffers[class].Put(unsafe.SliceData(p))
	}
}

// ReadSize returns how much of a body to read at once.
func ReadSize() int {
	if budget.Reached(budget.Shrinking) {
		return BufferSize / 4
	}
	return BufferSize
}
