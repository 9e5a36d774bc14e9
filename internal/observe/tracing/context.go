package tracing

import (
	"strings"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

const parentHeader, stateHeader = "traceparent", "tracestate"

// takeContext moves a request's traceparent into t, and reports whether there was
// a valid one. Without that, a tracestate means nothing and is removed too.
func takeContext(fields *message.Fields, t *record.Trace) bool {
	var parent, state string
	var parents, states int
	for _, f := range *fields {
		switch f.Name {
		case parentHeader:
			parent, parents = f.Value, parents+1
		case stateHeader:
			state, states = f.Value, states+1
		}
	}
	if parents+states == 0 {
		return false
	}
	fields.Delete(parentHeader)
	if parents != 1 || !parseParent(parent, t) {
		fields.Delete(stateHeader)
		return false
	}
	if states == 1 {
		t.State = state
	}
	return true
}

// parseParent follows W3C Trace Context, 3.2. It changes t only if text is valid.
func parseParent(text string, t *record.Trace) bool {
	const length = 55
	if len(text) < length || text[2] != '-' || text[35] != '-' || text[52] != '-' {
		return false
	}
	var version, flags [1]byte
	var id [16]byte
	var parent record.SpanID
	if !unhex(version[:], text) || !unhex(id[:], text[3:]) || !unhex(parent[:], text[36:]) || !unhex(flags[:], text[53:]) ||
		version[0] == 0xff || id == [16]byte{} || parent == (record.SpanID{}) {
		return false
	}
	// A later version may add fields.
	if rest := text[length:]; rest != "" && (version[0] == 0 || !strings.HasPrefix(rest, "-")) {
		return false
	}
	t.ID, t.Parent, t.Flags = id, parent, flags[0]&(record.FlagSampled|record.FlagRandom)
	return true
}

// unhex fills dst from digits in lower case, which are the only ones allowed.
func unhex(dst []byte, text string) bool {
	for i := range 2 * len(dst) {
		digit := text[i] - '0'
		if digit > 9 {
			if digit = text[i] - 'a'; digit > 5 {
				return false
			}
			digit += 10
		}
		dst[i/2] = dst[i/2]<<4 | digit
	}
	return true
}
