package http2

import (
	"encoding/binary"
	"slices"

	"golang.org/x/net/http2/hpack"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// encoder compresses fields (RFC 7541). It stands in for hpack.Encoder, which
// keeps the strings that it indexes, although ours alias buffers, and whose maps
// took a tenth of the time of a request in zonebench's http2 scenario. It does
// without Huffman codes, as HAProxy does: the table saves far more, for far less.
type encoder struct {
	// The dynamic table, oldest first. Text holds the names and values.
	entries []tableEntry
	text    []byte
	limit   int
	shrunk  bool // the peer has yet to be told
	// secrets lists the names that this block must not index, besides isSecret's.
	secrets string
}

type tableEntry struct{ name, value uint16 } // lengths

const (
	staticEntries = 61
	entryOverhead = 32
	// maxIndexed keeps one large field from emptying the table.
	maxIndexed = 1024
	// minSecret is the length below which a cookie could be guessed.
	minSecret = 32
)

// representation is a first byte's pattern, and the bits left for an integer (RFC 7541, 6).
type representation struct{ pattern, bits byte }

var (
	indexedField   = representation{0x80, 7}
	indexedLiteral = representation{0x40, 6}
	sizeUpdate     = representation{0x20, 5}
	secretLiteral  = representation{0x10, 4}
	plainLiteral   = representation{0x00, 4}
	rawString      = representation{0x00, 7}
)

func (r representation) append(p []byte, n int) []byte {
	most := 1<<r.bits - 1
	if n < most {
		return append(p, r.pattern|byte(n))
	}
	return binary.AppendUvarint(append(p, r.pattern|byte(most)), uint64(n-most))
}

// staticNames gives an index in the static table, as the decoder knows it.
var staticNames = func() map[string]int {
	names, decoder := make(map[string]int), hpack.NewDecoder(0, nil)
	for i := staticEntries; i > 0; i-- {
		fields, _ := decoder.DecodeFull(indexedField.append(nil, i)) // every one exists
		names[fields[0].Name] = i
	}
	return names
}()

// resize follows the peer's SETTINGS_HEADER_TABLE_SIZE. The table never grows
// again, so a block starts with at most one update, which every decoder accepts.
func (e *encoder) resize(size uint32) {
	if size < uint32(e.limit) {
		e.limit, e.shrunk = int(size), true
		e.evict(0)
	}
}

// begin appends what has to come first in a block.
func (e *encoder) begin(p []byte) []byte {
	if e.shrunk {
		e.shrunk = false
		return sizeUpdate.append(p, e.limit)
	}
	return p
}

// append keeps neither string.
func (e *encoder) append(p []byte, name, value string) []byte {
	literal, size := indexedLiteral, len(name)+len(value)+entryOverhead
	if isSecret(name, value) || e.secrets != "" && message.IsNeverIndexed(e.secrets, name) {
		literal = secretLiteral
	} else if size > min(maxIndexed, e.limit) {
		literal = plainLiteral
	} else if index := e.find(name, value); index != 0 {
		return indexedField.append(p, index)
	} else {
		e.evict(size)
		e.entries = append(e.entries, tableEntry{uint16(len(name)), uint16(len(value))})
		e.text = append(append(e.text, name...), value...)
	}
	index := staticNames[name]
	if p = literal.append(p, index); index == 0 {
		p = append(rawString.append(p, len(name)), name...)
	}
	return append(rawString.append(p, len(value)), value...)
}

// isSecret holds for fields that stay out of the table, where another client of
// the same connection could test guesses against them (RFC 7541, 7.1).
func isSecret(name, value string) bool {
	switch name {
	case "authorization", "proxy-authorization", "cookie":
		return true
	case "set-cookie":
		return len(value) < minSecret
	}
	return false
}

// find returns a field's index, or 0. The table is small enough to walk.
func (e *encoder) find(name, value string) int {
	want, end := tableEntry{uint16(len(name)), uint16(len(value))}, len(e.text)
	for i, entry := range slices.Backward(e.entries) {
		middle := end - int(entry.value)
		start := middle - int(entry.name)
		if entry == want && string(e.text[middle:end]) == value && string(e.text[start:middle]) == name {
			return staticEntries + len(e.entries) - i
		}
		end = start
	}
	return 0
}

// evict makes room exactly as the peer's decoder will.
func (e *encoder) evict(room int) {
	entries, text := 0, 0
	for len(e.text)-text+(len(e.entries)-entries)*entryOverhead+room > e.limit {
		text += int(e.entries[entries].name + e.entries[entries].value)
		entries++
	}
	e.entries, e.text = slices.Delete(e.entries, 0, entries), slices.Delete(e.text, 0, text)
}
