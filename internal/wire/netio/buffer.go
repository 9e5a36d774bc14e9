package netio

import "sync"

// BufferSize is the size of a [Buffer].
const BufferSize = 64 << 10

// Buffer is borrowed while bytes move, and never held by an idle connection.
type Buffer [BufferSize]byte

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// GetBuffer borrows a buffer, which holds whatever its last user left in it.
func GetBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Release returns the buffer. Nothing may refer to it afterwards.
func (b *Buffer) Release() { buffers.Put(b) }
