package proxy

import (
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// applyActions runs header actions on a head. Host points at a request's host,
// and is nil for a response. It reports whether the result fits the buffer size.
func (x *exchange) applyActions(actions []table.HeaderAction, head *message.Head, host *string) (fits bool) {
	return len(actions) == 0 || x.runActions(actions, head, host)
}

func (x *exchange) runActions(actions []table.HeaderAction, head *message.Head, host *string) (fits bool) {
	limit := x.server.config.BufferSize
	for _, action := range actions {
		start := len(x.text)
		for _, part := range action.Value {
			// Checked at each step, since fetches can multiply a head.
			if x.appendPart(part, head, host); len(x.text)-start > limit {
				return false
			}
		}
		switch value := x.fieldValue(x.since(start)); {
		case action.Name == "host" && host != nil:
			*host, x.Request.Origin = value, ""
		case action.Delete:
			head.Fields.Delete(action.Name)
		default:
			head.Fields.Set(action.Name, value)
		}
	}
	return size(head.Fields) <= limit
}

func size(fields message.Fields) (n int) {
	for _, f := range fields {
		n += len(f.Name) + len(": \r\n") + len(f.Value)
	}
	return n
}

func (x *exchange) appendPart(part table.ValuePart, head *message.Head, host *string) {
	value := part.Text
	switch {
	case part.Fetch == table.FetchText:
	case part.Fetch == table.FetchClientCertificate:
		if value = ""; x.client.identity != nil {
			value = message.Borrow(x.client.identity.DER)
		}
	case part.Text == "host" && host != nil:
		value = *host
	case part.Text == "content-length" && head.Length >= 0:
		value = strconv.FormatInt(head.Length, 10)
	case part.Text == "upgrade":
		value = head.Upgrade
	default:
		value = lastElement(head.Fields, part.Text)
	}

	start := len(x.text)
	x.join(value)
	for _, converter := range part.Converters {
		if converter == table.ConvertLower {
			message.LowerInPlace(x.text[start:])
			continue
		}
		end := len(x.text)
		x.text = base64.StdEncoding.AppendEncode(x.text, x.text[start:end])
		x.text = append(x.text[:start], x.text[end:]...)
	}
	if part.Escape && strings.ContainsAny(x.since(start), `"\]`) {
		x.text = append(x.text[:start], escaper.Replace(x.since(start))...)
	}
}

var escaper = strings.NewReplacer(`"`, `\"`, `\`, `\\`, `]`, `\]`)

// lastElement returns the last comma-separated element of the last line with
// that name. A comma inside a quoted string separates nothing.
func lastElement(fields message.Fields, name string) string {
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
