package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// JSON has a parser of its own because the YAML library refuses some of it,
// such as surrogate pairs and one value after another.

func newlines(text []byte) int { return bytes.Count(text, []byte("\n")) }

func splitJSON(text []byte) ([]Document, error) {
	if !utf8.Valid(text) {
		return nil, &Error{Message: "not valid JSON: invalid UTF-8; save the file as UTF-8 text"}
	}
	var docs []Document
	decoder := json.NewDecoder(bytes.NewReader(text))
	for start, line := 0, 1; ; {
		err := decoder.Decode(&struct{}{})
		syntax, broken := errors.AsType[*json.SyntaxError](err)
		switch {
		case err == io.EOF:
			return docs, nil
		case err == io.ErrUnexpectedEOF:
			return nil, &Error{Line: 1 + newlines(bytes.TrimSpace(text)), Message: "not valid JSON: the file ends inside a value"}
		case broken:
			line = 1 + newlines(text[:min(int(syntax.Offset), len(text))])
			if strings.Contains(err.Error(), "exceeded max depth") {
				return nil, tooDeep(line)
			}
			return nil, &Error{Line: line, Message: "not valid JSON: " + err.Error()}
		}
		end := int(decoder.InputOffset())
		docs = append(docs, Document{Text: text[start:end], Line: line, json: true})
		start, line = end, line+newlines(text[start:end])
	}
}

type jsonParser struct {
	*json.Decoder
	text []byte
	// line is the line of text[counted].
	line, counted int
}

func parseJSON(d Document) (*Node, error) {
	p := jsonParser{Decoder: json.NewDecoder(bytes.NewReader(d.Text)), text: d.Text, line: d.Line}
	p.UseNumber()
	return p.value(0)
}

// value returns the next value, or nil at the end of a list or mapping.
func (p *jsonParser) value(depth int) (*Node, error) {
	token, err := p.Token()
	offset := int(p.InputOffset())
	p.line, p.counted = p.line+newlines(p.text[p.counted:offset]), offset
	if err != nil {
		return nil, &Error{Line: p.line, Message: "not valid JSON: " + err.Error()}
	}
	if token == json.Delim('}') || token == json.Delim(']') {
		return nil, nil
	}
	if depth > MaxDepth {
		return nil, tooDeep(p.line)
	}
	n := &Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case nil:
		n.Tag = "!!null"
	case string:
		n.Tag, n.Value, n.Style = "!!str", token, yaml.DoubleQuotedStyle
	case json.Delim:
		if n.Kind = yaml.MappingNode; token == '[' {
			n.Kind = yaml.SequenceNode
		}
		for {
			child, err := p.value(depth + 1)
			if child == nil {
				return n, err
			}
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
	default:
		n.Value = fmt.Sprint(token)
		n.Tag = n.ShortTag()
	}
	return n, nil
}
