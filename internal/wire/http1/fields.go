package http1

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// parseFields appends the header lines in data, which ends with the empty line.
// It lowercases names and unfolds values in place.
func parseFields(fields message.Fields, data []byte) (message.Fields, error) {
	for at := 0; lineBreak(data, at) == 0; {
		if len(fields) == message.MaxFields {
			return fields, errTooManyFields
		}
		start := at
		for ; at < len(data); at++ {
			c := message.LowerToken(data[at])
			if c == 0 {
				break
			}
			data[at] = c
		}
		if at == start || at == len(data) || data[at] != ':' {
			return fields, errFieldName
		}
		name := message.Borrow(data[start:at])
		end, next := valueEnd(data, at+1)
		if next == 0 {
			return fields, errFieldValue
		}
		fields.Add(name, message.TrimBlanks(message.Borrow(data[at+1:end])))
		at = next
	}
	return fields, nil
}

// lineBreak returns the length of the line break at data[at:], if there is one.
// A bare LF counts, as it does for the stock router (RFC 9112, 2.2).
func lineBreak(data []byte, at int) int {
	switch {
	case at < len(data) && data[at] == '\n':
		return 1
	case at+1 < len(data) && data[at] == '\r' && data[at+1] == '\n':
		return 2
	}
	return 0
}

// valueEnd finds the end of the value that starts at data[at:], and the start
// of the next line, which is zero if the value holds a NUL or a bare CR.
func valueEnd(data []byte, at int) (end, next int) {
	for {
		at = nextControl(data, at)
		n := lineBreak(data, at)
		switch {
		case n == 0 && at < len(data) && data[at] != 0 && data[at] != '\r':
			at++
		case n == 0:
			return 0, 0
		case at+n < len(data) && message.IsBlank(data[at+n]):
			at += copy(data[at:at+n], "  ") // a folded line (RFC 9112, 5.2)
		default:
			return at, at + n
		}
	}
}

// nextControl returns the index of the first control byte from at, or len(data).
// It looks at eight bytes a step, since values make up most of a head.
func nextControl(data []byte, at int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; at+8 <= len(data); at += 8 {
		word := binary.LittleEndian.Uint64(data[at:])
		// A borrow can mark a byte wrongly only above one that is rightly marked.
		if marks := ((word - ones*' ') | ((word ^ ones*0x7f) - ones)) &^ word & highs; marks != 0 {
			return at + bits.TrailingZeros64(marks)/8
		}
	}
	for at < len(data) && data[at] >= ' ' && data[at] != 0x7f {
		at++
	}
	return at
}

// control is what the hop-by-hop headers of a message say.
type control struct {
	close, keepAlive bool
	chunked          bool
	// ambiguous marks a chunked message that also has a length, or is HTTP/1.0.
	// Chunked wins, but another hop may have thought otherwise, so its connection
	// ends (RFC 9112, 6.1).
	ambiguous       bool
	acceptsTrailers bool
	upgrading       bool
	// nominated holds the other names that Connection lists, sorted.
	nominated []string
}

// persistent reports whether the connection may carry another message.
func (c control) persistent(version message.Version) bool {
	return !c.close && !c.ambiguous && (c.keepAlive || version == message.HTTP11)
}

// takeControl moves the hop-by-hop headers out of head.Fields, and sets Length
// and Upgrade from them.
func takeControl(head *message.Head) (c control, err error) {
	head.Length, head.Upgrade = message.UnknownLength, ""
	var moreUpgrades []string
	coded, kept := false, head.Fields[:0]
	for _, f := range head.Fields {
		if !message.IsHopByHop(f.Name) {
			kept = append(kept, f)
			continue
		}
		switch f.Name {
		case "content-length":
			var ok bool
			if head.Length, ok = message.MergeLength(head.Length, f.Value); !ok {
				return c, errLength
			}
		case "transfer-encoding":
			if c.chunked {
				return c, errCoding
			}
			last := message.TrimBlanks(f.Value[strings.LastIndexByte(f.Value, ',')+1:])
			c.chunked = message.EqualFold(last, "chunked")
			coded = coded || !c.chunked || len(last) < len(f.Value)
		case "te":
			c.acceptsTrailers = c.acceptsTrailers || message.HasElement(f.Value, "trailers")
		case "upgrade":
			if head.Upgrade == "" {
				head.Upgrade = f.Value
			} else if f.Value != "" {
				moreUpgrades = append(moreUpgrades, f.Value)
			}
		case "connection":
			if err = c.addOptions(f.Value); err != nil {
				return c, err
			}
		}
	}
	if head.Fields = kept; c.nominated != nil {
		slices.Sort(c.nominated)
		dropNominated(&head.Fields, c.nominated)
	}
	if !c.upgrading {
		head.Upgrade = ""
	} else if moreUpgrades != nil {
		head.Upgrade += ", " + strings.Join(moreUpgrades, ", ")
	}
	switch {
	case coded && c.chunked:
		return c, errUnknownCoding
	case coded:
		return c, errCoding
	case c.chunked:
		c.ambiguous, head.Length = head.Length >= 0 || head.Version == message.HTTP10, message.UnknownLength
	}
	return c, nil
}

// addOptions reads a Connection line.
func (c *control) addOptions(list string) error {
	for option := ""; list != ""; {
		switch option, list = message.NextElement(list); {
		case message.EqualFold(option, "keep-alive"):
			c.keepAlive = true
		case message.EqualFold(option, "close"):
			c.close = true
		case message.EqualFold(option, "upgrade"):
			c.upgrading = true
		case len(c.nominated) == message.MaxFields:
			return errTooManyFields
		case option != "" && !message.EqualFold(option, "host"):
			c.nominated = append(c.nominated, message.Lower(option))
		}
	}
	return nil
}

// dropNominated removes the lines whose names are in a sorted list (RFC 9110, 7.6.1).
func dropNominated(fields *message.Fields, names []string) {
	fields.DeleteFunc(func(f message.Field) bool {
		_, found := slices.BinarySearch(names, f.Name)
		return found
	})
}

// parseVersion reads an HTTP-version. Like the stock router, it takes any later
// one for 1.1 and any earlier one for 1.0, since the syntax is HTTP/1's.
func parseVersion(s string) (message.Version, bool) {
	switch {
	case s == "HTTP/1.1":
		return message.HTTP11, true
	case len(s) != 8 || s[:5] != "HTTP/" || s[5]-'0' > 9 || s[6] != '.' || s[7]-'0' > 9:
		return 0, false
	case s < "HTTP/1.1":
		return message.HTTP10, true
	}
	return message.HTTP11, true
}

// cutLine splits off the first line of data, without its line break.
func cutLine(data []byte) (line string, rest []byte, found bool) {
	line, after, found := strings.Cut(message.Borrow(data), "\n")
	return strings.TrimSuffix(line, "\r"), data[len(data)-len(after):], found
}
