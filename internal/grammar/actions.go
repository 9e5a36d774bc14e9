package grammar

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Direction is the kind of message that a header action edits.
type Direction uint8

// The directions.
const (
	Request Direction = iota
	Response
)

// MaxActions is the Route API's limit on the actions in one direction.
const MaxActions = 20

const (
	maxHeaderName  = 255
	maxHeaderValue = 16384
	// Each base64 enlarges a value by a third, so a long chain would explode.
	maxConverters = 8
)

// ErrFraming refuses an action on a header that delimits the body. A message
// that lied about its length would corrupt the next one on its connection,
// which may belong to another route.
var ErrFraming = errors.New("the header frames the message, and only the router may write it")

// DeleteHeader compiles an action that removes a header.
func DeleteHeader(name string) (headers.Action, error) {
	name, err := headerName(name)
	return headers.Action{Name: name, Delete: true}, err
}

// SetHeader compiles an action that replaces a header.
func SetHeader(name, value string, d Direction) (headers.Action, error) {
	name, err := headerName(name)
	if err != nil {
		return headers.Action{}, err
	}
	parts, err := headerValue(value, d)
	return headers.Action{Name: name, Value: parts}, err
}

func headerName(name string) (string, error) {
	if !message.IsToken(name) || len(name) > maxHeaderName {
		return "", fmt.Errorf("expected a header name of at most %d characters", maxHeaderName)
	}
	switch name = strings.ToLower(name); name {
	case "strict-transport-security", "proxy", "cookie", "set-cookie":
		return "", errors.New("the Route API allows no action on this header")
	case "content-length", "transfer-encoding":
		return "", ErrFraming
	}
	return name, nil
}

// expression captures the flags, the fetch and the converters.
var expression = regexp.MustCompile(`^%(?:\{([-+]?[QXE](?:,[-+]?[QXE])*)\})?` +
	`\[((?:req|res)\.hdr\([0-9A-Za-z-]+\)|ssl_c_der)((?:,lower|,base64)*)\]`)

func headerValue(s string, d Direction) ([]headers.ValuePart, error) {
	if s == "" || len(s) > maxHeaderValue || !message.IsFieldValue(s) {
		return nil, fmt.Errorf("expected a value of 1 to %d bytes without control characters", maxHeaderValue)
	}
	var parts []headers.ValuePart
	for s != "" {
		var text string
		if text, s = cutText(s); text != "" {
			parts = append(parts, headers.ValuePart{Text: text})
			continue
		}
		match := expression.FindStringSubmatch(s)
		if match == nil {
			return nil, errors.New("expected %% for a percent sign, or an expression such as %[req.hdr(host),lower]")
		}
		part, err := fetchPart(match[1], match[2], match[3], d)
		if err != nil {
			return nil, err
		}
		parts, s = append(parts, part), s[len(match[0]):]
	}
	return parts, nil
}

// cutText returns the literal text before the first expression, and the rest.
func cutText(s string) (text, rest string) {
	end := 0
	for end < len(s) && (s[end] != '%' || strings.HasPrefix(s[end:], "%%")) {
		if s[end] == '%' {
			end++
		}
		end++
	}
	return strings.ReplaceAll(s[:end], "%%", "%"), s[end:]
}

func fetchPart(flags, fetch, converters string, d Direction) (headers.ValuePart, error) {
	part := headers.ValuePart{Fetch: headers.FetchClientCertificate}
	if fetch != "ssl_c_der" {
		want := [...]string{Request: "req.hdr", Response: "res.hdr"}[d]
		name, ok := strings.CutPrefix(fetch, want+"(")
		if !ok {
			return part, fmt.Errorf("expected %s: an action can read only the message that it edits", want)
		}
		part = headers.ValuePart{Fetch: headers.FetchHeader, Text: strings.ToLower(strings.TrimSuffix(name, ")"))}
	}
	// Q and X do nothing to a header's text, in the stock router either.
	for flag := range strings.SplitSeq(flags, ",") {
		if strings.HasSuffix(flag, "E") {
			part.Escape = flag != "-E"
		}
	}
	for name := range strings.SplitSeq(converters, ",") {
		switch name {
		case "lower":
			part.Converters = append(part.Converters, headers.ConvertLower)
		case "base64":
			part.Converters = append(part.Converters, headers.ConvertBase64)
		}
	}
	if len(part.Converters) > maxConverters {
		return part, fmt.Errorf("expected at most %d converters in an expression", maxConverters)
	}
	return part, nil
}

// RouterActions parses ROUTER_HTTP_REQUEST_HEADERS or its twin for responses:
// a comma list of name:value:Set and name:Delete, each part query-escaped.
// Errors leave the values out, since they may be credentials.
func RouterActions(list string, d Direction) ([]headers.Action, error) {
	if list == "" {
		return nil, nil
	}
	var actions []headers.Action
	for i, item := range strings.Split(list, ",") {
		action, err := routerAction(item, d)
		if err != nil {
			return nil, fmt.Errorf("action %d: %w", i+1, err)
		}
		actions = append(actions, action)
	}
	return actions, nil
}

func routerAction(item string, d Direction) (headers.Action, error) {
	fields := strings.Split(item, ":")
	for i, field := range fields {
		var err error
		if fields[i], err = url.QueryUnescape(field); err != nil {
			return headers.Action{}, errors.New("expected each part to be query-escaped, with %25 for a percent sign")
		}
	}
	switch {
	case strings.EqualFold(fields[0], "host"):
		return headers.Action{}, errors.New("only a route's own action may change Host")
	case len(fields) == 2 && fields[1] == "Delete":
		return DeleteHeader(fields[0])
	case len(fields) == 3 && fields[2] == "Set":
		return SetHeader(fields[0], fields[1], d)
	}
	return headers.Action{}, errors.New("expected name:value:Set or name:Delete")
}
