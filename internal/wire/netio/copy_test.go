package netio

import (
	"bytes"
	"io"
	"testing"
)

func TestCopyOfInputThatHasEndedAlready(t *testing.T) {
	for _, size := range []int{0, 1, 1200, BufferSize - 1, BufferSize, BufferSize + 1} {
		source, in := pair(t, false)
		out, sink := pair(t, false)
		in.state.Or(unsettled) // whether or not the poller has seen the end yet
		data := bytes.Repeat([]byte("abcdefg"), size)[:size]
		go func() {
			_, _ = source.Write(data) // a failure shows in the count
			source.Finish()
		}()
		go func() {
			if n, err := Copy(out, in, -1); n != int64(size) || err != nil {
				t.Errorf("copied %d of %d bytes, error %v", n, size, err)
			}
			out.Finish()
		}()
		if got, err := io.ReadAll(sink); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("read %d of %d bytes, error %v", len(got), size, err)
		}
	}
}
