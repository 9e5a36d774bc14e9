package headers

import (
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Action sets or deletes a header.
type Action struct {
	// Name is a token in lower case.
	Name   string
	Delete bool
	Value  []ValuePart
}

// ValuePart is a piece of a header action's value: text, or a fetch.
type ValuePart struct {
	Fetch Fetch
	// Text is the literal text, or the lower-case header name to fetch.
	Text       string
	Converters []Converter
	// Escape puts a backslash before '"', '\' and ']'.
	Escape bool
}

// Fetch is the source of a [ValuePart].
type Fetch uint8

// The sources of a [ValuePart].
const (
	FetchText Fetch = iota
	// FetchHeader reads the message that is being edited.
	FetchHeader
	FetchClientCertificate
	// FetchTemplate is text with the variables of [filter.Flow.Expand].
	FetchTemplate
)

// Converter transforms a fetched value.
type Converter uint8

// The converters of a [ValuePart].
const (
	ConvertLower Converter = iota
	ConvertBase64
)

func appendPart(f *filter.Flow, part ValuePart, head *message.Head, host *string) {
	value := part.Text
	switch {
	case part.Fetch == FetchText:
	case part.Fetch == FetchTemplate:
		value = f.Expand(part.Text)
	case part.Fetch == FetchClientCertificate:
		if value = ""; f.Identity != nil {
			value = message.Borrow(f.Identity.DER)
		}
	case part.Text == "host" && host != nil:
		value = *host
	case part.Text == "content-length" && head.Length >= 0:
		value = strconv.FormatInt(head.Length, 10)
	case part.Text == "upgrade":
		value = head.Upgrade
	default:
		value = LastElement(head.Fields, part.Text)
	}

	start := len(f.Text)
	f.Join(value)
	for _, converter := range part.Converters {
		if converter == ConvertLower {
			message.LowerInPlace(f.Text[start:])
			continue
		}
		end := len(f.Text)
		f.Text = base64.StdEncoding.AppendEncode(f.Text, f.Text[start:end])
		f.Text = append(f.Text[:start], f.Text[end:]...)
	}
	if part.Escape && strings.ContainsAny(f.Since(start), `"\]`) {
		f.Text = append(f.Text[:start], escaper.Replace(f.Since(start))...)
	}
}

var escaper = strings.NewReplacer(`"`, `\"`, `\`, `\\`, `]`, `\]`)

// LastElement returns the last comma-separated element of the last line with
// that name. A comma inside a quoted string separates nothing.
func LastElement(fields message.Fields, name string) string {
	line, _ := fields.Last(name)
	start, quoted := 0, false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && quoted:
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			start = i + 1
		}
	}
	return message.TrimBlanks(line[start:])
}
