package routespec

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// MarshalJSON writes the reference, or the text if it is known to be public.
func (p PEM) MarshalJSON() ([]byte, error) {
	if strings.Contains(p.Text, "BEGIN CERTIFICATE") && !strings.Contains(p.Text, "PRIVATE") {
		return json.Marshal(p.Text)
	}
	return p.Value.MarshalJSON()
}

// YAML returns the [Keys] of a config file, each under a comment. It holds no
// private key, and reading it back gives the same text again.
func (s Spec) YAML() []byte {
	// None of these steps can fail on strings, numbers and lists of them.
	s.Include = "" // its entries are among the rest
	text, _ := json.Marshal(s)
	docs, _ := yamldoc.Split(".json", text)
	root, _ := docs[0].Parse()
	restyle(root)
	var out bytes.Buffer
	for i, field := range FieldsOf(reflect.TypeFor[Spec]())[:len(root.Content)/2] {
		pair := root.Content[2*i : 2*i+2]
		if pair[0].HeadComment = field.Doc; yamldoc.IsNull(pair[1]) {
			pair[1] = &yaml.Node{Kind: yaml.SequenceNode}
		}
		if i > 0 {
			out.WriteByte('\n')
		}
		encoder := yaml.NewEncoder(&out)
		encoder.SetIndent(2)
		_ = encoder.Encode(&yaml.Node{Kind: yaml.MappingNode, Content: pair})
		encoder.Close()
	}
	return out.Bytes()
}

// restyle quotes only where some reader needs it.
func restyle(n *yaml.Node) {
	if n.Style = 0; yamldoc.IsOldBoolean(n.Value) {
		n.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range n.Content {
		restyle(child)
	}
}

// Field is a key of the config file.
type Field struct {
	Name, Doc string
	Enum      []string
	Required  bool
	Type      reflect.Type
	// Short means that its value may stand for the whole mapping.
	Short bool
}

// FieldsOf returns the keys of [Spec], or of one of its parts.
func FieldsOf(t reflect.Type) (fields []Field) {
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			_, short := f.Tag.Lookup("short")
			_, required := f.Tag.Lookup("required")
			fields = append(fields, Field{name, f.Tag.Get("doc"), filter.SplitWords(f.Tag.Get("enum")), required, f.Type, short})
		}
	}
	return fields
}
