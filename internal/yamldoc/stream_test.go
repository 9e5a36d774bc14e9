package yamldoc

import (
	"fmt"
	"testing"
)

func dump(n *Node, err error) string {
	if err != nil || IsNull(n) {
		return fmt.Sprint(Line(err), err)
	}
	text := fmt.Sprintf("(%d %d %s %q", n.Line, n.Kind, n.Tag, n.Value)
	for _, child := range n.Content {
		text += dump(child, nil)
	}
	return text + ")"
}

func FuzzParseEachAgreesWithParse(f *testing.F) {
	for _, middle := range []string{
		"c: [1, {d: e}]\n", "{c: 1} {d: 2}\n", "c: *x\n", "c: \"open\n", "c: [\n", "c: |+\n  text\n\n", "# note\n---\nc:\n", "c: 1\n...\nd: 2\n",
		"c: 1\n%TAG ! tag:x,2026:\n", "c: \"\u2028\"\n", "  c: 1\nd: 2\n", "c: {<<: 1}\n", "|\ntext\n", "c: \x01\n", "\tc: 1\n",
	} {
		f.Add("a: &x 1\n---\nb: 2\n---\n"+middle+"---\ny: ! 3 # note\n--- z\n", uint8(0))
		f.Add("a: &x 1\n---\nb: 2\n---\n"+middle, uint8(2))
	}
	f.Fuzz(func(t *testing.T, text string, skipped uint8) {
		all, _ := Split("f.yaml", []byte(text))
		var docs []Document
		for i, doc := range all {
			if skipped>>i&1 == 0 {
				docs = append(docs, doc)
			}
		}
		visited := 0
		ParseEach(docs, func(i int, root *Node, err error) {
			if got, want := dump(root, err), dump(docs[i].Parse()); got != want || i != visited {
				t.Errorf("document %d, visited as %d: got %s, want %s", i, visited, got, want)
			}
			visited++
		})
		if visited != len(docs) {
			t.Errorf("%d of %d documents were visited", visited, len(docs))
		}
	})
}
