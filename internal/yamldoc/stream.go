package yamldoc

import (
	"bytes"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"
)

// ParseEach gives visit the result of [Document.Parse] for each of docs, which are
// in their file's order, except that comments may hang on other nodes.
//
// Setting the library up costs as much as a small document does. So a run of
// documents that cannot affect each other goes through it as one stream.
func ParseEach(docs []Document, visit func(i int, root *Node, err error)) {
	for i := 0; i < len(docs); {
		decoder := yaml.NewDecoder(&stream{docs: docs[i:]})
		// Stray text after a document is reported with the next, so that is read first.
		doc, next := new(Node), new(Node)
		for line, err := 1, decoder.Decode(doc); err == nil; doc, next = next, new(Node) {
			if err = decoder.Decode(next); err == nil || err == io.EOF {
				r := resolver{offset: docs[i].Line - line, anchors: map[*Node]extent{}}
				root, _, err := r.resolve(doc.Content[0], 0)
				visit(i, root, err)
				line, i = line+newlines(docs[i].Text), i+1
			}
		}
		if i < len(docs) {
			root, err := docs[i].Parse()
			visit(i, root, err)
			i++
		}
	}
}

// stream reads documents up to the first that does not stand alone.
type stream struct {
	docs []Document
	rest []byte
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.rest) == 0 {
		if len(s.docs) == 0 || !s.docs[0].standsAlone() {
			return 0, io.EOF
		}
		s.rest, s.docs = s.docs[0].Text, s.docs[1:]
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

// standsAlone rules out aliases, which the library would look for in earlier documents
// too, and directives, further markers and Unicode's line breaks.
func (d Document) standsAlone() bool {
	if d.json || !bytes.HasSuffix(d.Text, []byte("\n")) || slices.ContainsFunc(d.Text, func(b byte) bool { return b == '*' || b > '~' }) {
		return false
	}
	first := true
	for line := range bytes.Lines(d.Text) {
		if line[0] == '%' || bytes.HasPrefix(line, []byte("...")) || !first && bytes.HasPrefix(line, []byte("---")) {
			return false
		}
		first = false
	}
	return true
}
