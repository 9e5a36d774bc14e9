// Package yamldoc reads YAML and JSON within stated limits, and keeps the line
// of every value so that a message can point at it.
//
// A file is split into documents, which are parsed one by one: a caller can
// skip those that it has seen before, and never holds the nodes of them all.
//
//	docs, err := yamldoc.ReadFile(path)
//	root, err := docs[0].Parse()
//	unknown, err := yamldoc.Decode(root, "", &config)
//
// No message quotes more than a short value, and none quotes text that belongs
// in a string field, so that keys stay out of logs.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on input.
const (
	// MaxSize is the size of a file, in bytes.
	MaxSize = 128 << 20
	// MaxDepth is how deep lists and mappings may nest.
	MaxDepth = 100
	// MaxAliased is how many values the aliases of one document may stand for.
	// Each 256 bytes of text count as a further value.
	MaxAliased = 1_000_000
)

// Node is a parsed value. Those that this package returns hold no alias and no
// merge key, and their Line counts from the start of the file.
type Node = yaml.Node

// Error is a fault at a place in a file.
type Error struct {
	// Line is zero when the fault concerns the whole file.
	Line int
	// Field is a path such as spec.ports[0].name, or empty.
	Field   string
	Message string
}

// Error returns the field and the message. The caller, who knows the file's
// name, adds the place.
func (e *Error) Error() string {
	if e.Field == "" {
		return e.Message
	}
	return e.Field + ": " + e.Message
}

// Line returns the line of an error of this package, or else zero.
func Line(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Line
	}
	return 0
}

// Document is the text of one document, in UTF-8.
type Document struct {
	Text []byte
	// Line is the line of the file on which Text starts.
	Line int
	json bool
}

// ReadFile returns the documents of a file. Its errors do not repeat the path.
func ReadFile(path string) ([]Document, error) {
	data, err := read(path)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	if err != nil {
		return nil, err
	}
	return Split(path, data)
}

func read(path string) ([]byte, error) {
	tooLarge := &Error{Message: fmt.Sprintf("the file is larger than the limit of %d MiB; split it", MaxSize>>20)}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > MaxSize {
		return nil, tooLarge
	}
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(f, MaxSize+1)); err != nil {
		return nil, err
	}
	if data.Len() > MaxSize {
		return nil, tooLarge
	}
	return data.Bytes(), nil
}

// Split returns the documents in data, which is JSON if name ends in .json and
// YAML otherwise. Documents of nothing but comments and blanks are left out.
func Split(name string, data []byte) ([]Document, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, &Error{Message: err.Error()}
	}
	if strings.EqualFold(filepath.Ext(name), ".json") {
		return splitJSON(text)
	}
	// YAML has three line breaks, all alike, and below there is one.
	if bytes.IndexByte(text, '\r') >= 0 {
		text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	}
	// Three dashes that start a line are never content (YAML 1.2.2, 9.1.2).
	docs := make([]Document, 0, min(1+bytes.Count(text, []byte("\n---")), 1<<16))
	start, end, startLine, line, content := 0, 0, 1, 0, false
	for l := range bytes.Lines(text) {
		line++
		if rest, ok := bytes.CutPrefix(l, []byte("---")); ok && (len(rest) == 0 || rest[0] <= ' ') {
			if content {
				docs = append(docs, Document{Text: text[start:end], Line: startLine})
				start, startLine = end, line
			}
			content = isContent(rest)
		} else if !content {
			content = l[0] != '%' && isContent(l)
		}
		end += len(l)
	}
	if content {
		docs = append(docs, Document{Text: text[start:], Line: startLine})
	}
	return docs, nil
}

func isContent(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) > 0 && line[0] != '#'
}

// Parse returns the document's root. Its error is an [*Error].
func (d Document) Parse() (*Node, error) {
	if d.json {
		return parseJSON(d)
	}
	root := &Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: d.Line}
	for decoder := yaml.NewDecoder(bytes.NewReader(d.Text)); ; {
		var doc Node
		if err := decoder.Decode(&doc); err == io.EOF {
			break
		} else if err != nil {
			return nil, d.syntaxError(err)
		}
		if next := doc.Content[0]; IsNull(root) {
			root = next
		} else if !IsNull(next) {
			return nil, &Error{Line: d.Line - 1 + next.Line, Message: "a further document starts here, but no line of --- comes before it"}
		}
	}
	r := resolver{offset: d.Line - 1, anchors: map[*Node]extent{}}
	root, _, err := r.resolve(root, 0)
	return root, err
}

var libraryMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// unquotedWildcard finds a host that YAML takes for an alias.
var unquotedWildcard = regexp.MustCompile(`(?m)(^|[\s\[,])\*([*.,}\]\s]|$)`)

func (d Document) syntaxError(err error) error {
	m := libraryMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(m[1]) // The library leaves out line 1, and those it does not know.
	if len(d.Text) <= maxBisected {
		line = faultyLine(d.Text, line)
	}
	e := &Error{Line: d.Line + max(line, 1) - 1, Message: "not valid YAML: " + m[2]}
	switch {
	case strings.Contains(m[2], "exceeded max depth"):
		return tooDeep(e.Line)
	case strings.Contains(m[2], "UTF-8"), strings.Contains(m[2], "control characters"):
		e.Message += "; save the file as UTF-8 text"
	case bytes.Contains(d.Text, []byte(":\u00a0")), bytes.Contains(d.Text, []byte("\n\u00a0")):
		e.Message += "; replace the non-breaking spaces (U+00A0) with plain ones"
	case unquotedWildcard.Match(d.Text) && (strings.Contains(m[2], "alphabetic or numeric") || strings.Contains(m[2], "unknown anchor")):
		e.Message += `; quote a value that starts with *, as in "*.example.com"`
	case strings.Contains(m[2], "cannot start any token"):
		e.Message += "; indent with spaces, not tabs, and quote a value that starts with @, % or `"
	}
	return e
}

// maxBisected is the size up to which a document is parsed a further twenty
// times or so, for the sake of a message.
const maxBisected = 256 << 10

// faultyLine returns the first line with which text fails as it does whole. The
// library's own line is often the start of the enclosing block.
func faultyLine(text []byte, fallback int) int {
	lines := slices.Collect(bytes.Lines(text))
	failure := func(n int) string {
		// The blank line makes the library name the block even if it is the first.
		return fmt.Sprint(yaml.Unmarshal(append([]byte("\n"), bytes.Join(lines[:n], nil)...), new(Node)))
	}
	whole := failure(len(lines))
	if whole == failure(0) {
		return fallback
	}
	return sort.Search(len(lines), func(n int) bool { return failure(n) == whole })
}

func tooDeep(line int) error {
	return &Error{Line: line, Message: fmt.Sprintf("values are nested deeper than the limit of %d levels", MaxDepth)}
}

// IsNull reports whether n is absent, empty or null.
func IsNull(n *Node) bool { return n == nil || n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// Get returns the value under a chain of keys, or nil.
func Get(n *Node, keys ...string) *Node {
	for _, key := range keys {
		_, n = pair(n, key)
	}
	return n
}

// Text returns the scalar under a chain of keys as it was written, or "".
func Text(n *Node, keys ...string) string {
	if n = Get(n, keys...); IsNull(n) {
		return ""
	}
	return n.Value
}

func pair(n *Node, key string) (k, v *Node) {
	if n != nil && n.Kind == yaml.MappingNode {
		for i := 0; i < len(n.Content); i += 2 {
			if n.Content[i].Value == key {
				return n.Content[i], n.Content[i+1]
			}
		}
	}
	return nil, nil
}

var pathStep = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)

// LineOf returns the line of a field such as spec.ports[0].name or
// metadata.annotations[a.b/c], or else of the nearest parent that is there.
func LineOf(n *Node, field string) int {
	line := n.Line
	for _, step := range pathStep.FindAllString(field, -1) {
		step = strings.Trim(step, "[]")
		k, v := pair(n, step)
		if i, err := strconv.Atoi(step); err == nil && n.Kind == yaml.SequenceNode && i >= 0 && i < len(n.Content) {
			k, v = n.Content[i], n.Content[i]
		}
		if k == nil {
			break
		}
		line, n = k.Line, v
	}
	return line
}
