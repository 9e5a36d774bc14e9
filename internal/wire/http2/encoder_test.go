package http2

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2/hpack"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// FuzzEncoder checks that the library's decoder reads what was written, as the
// table fills, evicts and shrinks.
func FuzzEncoder(f *testing.F) {
	addPrograms(f, 900)
	names := []string{":status", "cookie", "set-cookie", "www-authenticate", "x-a", "x-b", strings.Repeat("x", 127)}
	lengths := []int{0, 1, 2, 31, 32, 126, 127, 128, 255, 700, 1000, 5000, 70000}
	f.Fuzz(func(t *testing.T, program []byte) {
		e, decoder := encoder{limit: hpackTable}, hpack.NewDecoder(hpackTable, nil)
		for steps := range slices.Chunk(program, 30) {
			if size := uint32(steps[0]) << 9; len(steps) > 1 && steps[1] > 128 {
				e.resize(size)
			}
			block, want := e.begin(nil), message.Fields{}
			for op := range slices.Chunk(steps[:len(steps)/2*2], 2) {
				want.Add(names[int(op[0])%len(names)], strings.Repeat("ab"[op[0]>>7:][:1], lengths[int(op[1])%len(lengths)]))
				block = e.append(block, want[len(want)-1].Name, want[len(want)-1].Value)
			}
			got, err := decoder.DecodeFull(block)
			testkit.Must(t, err)
			if !slices.EqualFunc(got, want, func(g hpack.HeaderField, w message.Field) bool { return field(g.Name, g.Value) == w }) {
				t.Fatalf("got %.200v, want %.200q", got, want)
			}
		}
	})
}

func TestRepeatedFieldIsOneByte(t *testing.T) {
	e := encoder{limit: hpackTable}
	e.append(nil, "content-type", "text/html")
	e.append(nil, "x-a", "1")
	if got := e.append(nil, "content-type", "text/html"); len(got) != 1 {
		t.Errorf("got %q", got)
	}
}
