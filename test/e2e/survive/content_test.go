//go:build e2e

package survive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"sync/atomic"
)

// content is a body that both sides can make from its tag, which no other has.
type content struct{ tag, size int64 }

var lastTag atomic.Int64

func newContent(size int64) content { return content{lastTag.Add(1), size} }

func (c content) reader() io.Reader {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(c.tag))
	return io.LimitReader(rand.NewChaCha8(seed), c.size)
}

// errCorrupt is never excused, whatever faults the pods have.
var errCorrupt = errors.New("the content is another, or was cut and looks complete")

// verify reads r to its end. It returns errCorrupt or the reader's error.
func (c content) verify(r io.Reader) error {
	source := c.reader()
	got, want := make([]byte, min(c.size+1, 32<<10)), make([]byte, min(c.size+1, 32<<10))
	for left := c.size; ; {
		n, err := r.Read(got)
		m, _ := io.ReadFull(source, want[:n])
		left -= int64(n)
		switch {
		case !bytes.Equal(got[:n], want[:m]), err == io.EOF && left > 0:
			return errCorrupt
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		}
	}
}
