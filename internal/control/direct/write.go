package direct

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// withheld is the variable that is written in place of an inline private key.
const withheld = "KEY_WAS_NOT_WRITTEN"

// MarshalJSON writes the reference, or the text if it is known to be public.
func (p PEM) MarshalJSON() ([]byte, error) {
	switch {
	case p.File != "":
		return json.Marshal(map[string]string{"file": p.File})
	case p.Env != "":
		return json.Marshal(map[string]string{"env": p.Env})
	case strings.Contains(p.Text, "BEGIN CERTIFICATE") && !strings.Contains(p.Text, "PRIVATE"):
		return json.Marshal(p.Text)
	}
	return json.Marshal(map[string]string{"env": withheld})
}

// YAML returns the [Keys] of a config file, each under a comment. It holds no
// private key, and reading it back gives the same text again.
func (s Spec) YAML() []byte {
	// None of these steps can fail on strings, numbers and lists of them.
	text, _ := json.Marshal(s)
	docs, _ := yamldoc.Split(".json", text)
	root, _ := docs[0].Parse()
	restyle(root)
	var out bytes.Buffer
	for i, field := range fieldsOf(reflect.TypeFor[Spec]()) {
		pair := root.Content[2*i : 2*i+2]
		if pair[0].HeadComment = field.doc; yamldoc.IsNull(pair[1]) {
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

// restyle leaves quoting to the encoder, which quotes only where it must.
func restyle(n *yaml.Node) {
	n.Style = 0
	for _, child := range n.Content {
		restyle(child)
	}
}

// field is a key of the config file.
type field struct {
	name, doc string
	enum      []string
	required  bool
	typ       reflect.Type
}

func fieldsOf(t reflect.Type) (fields []field) {
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			_, required := f.Tag.Lookup("required")
			fields = append(fields, field{name, f.Tag.Get("doc"), splitList(f.Tag.Get("enum")), required, f.Type})
		}
	}
	return fields
}

// schema is as much of JSON Schema as a Spec needs.
type schema struct {
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	// Additional is false, or a schema.
	Additional json.RawMessage `json:"additionalProperties,omitempty"`
}

// Schema returns the JSON Schema of each of the [Keys].
func Schema() map[string]json.RawMessage {
	properties := map[string]json.RawMessage{}
	for name, s := range schemaOf(reflect.TypeFor[Spec]()).Properties {
		s.Type = append(s.Type, "null")
		properties[name], _ = json.Marshal(s) // It holds nothing that could fail.
	}
	return properties
}

func schemaOf(t reflect.Type) *schema {
	closed := json.RawMessage("false")
	switch {
	case t == reflect.TypeFor[PEM]():
		return &schema{Type: []string{"string", "object"}, Additional: closed, Properties: map[string]*schema{
			"file": {Type: []string{"string"}, Description: "A path, relative to this file. Changes apply live."},
			"env":  {Type: []string{"string"}, Description: "The name of an environment variable."},
		}}
	case t == reflect.TypeFor[Addresses]():
		return &schema{Type: []string{"array", "string", "integer"}, Items: &schema{Type: []string{"string", "integer"}}}
	}
	switch t.Kind() {
	case reflect.Struct:
		s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Additional: closed}
		for _, f := range fieldsOf(t) {
			property := schemaOf(f.typ)
			property.Description, property.Enum = f.doc, f.enum
			if s.Properties[f.name] = property; f.required {
				s.Required = append(s.Required, f.name)
			}
		}
		return s
	case reflect.Slice:
		return &schema{Type: []string{"array"}, Items: schemaOf(t.Elem())}
	case reflect.Map:
		return &schema{Type: []string{"object"}, Additional: json.RawMessage(`{"type":["string","number","boolean"]}`)}
	case reflect.Bool:
		return &schema{Type: []string{"boolean"}}
	case reflect.Uint16:
		return &schema{Type: []string{"integer"}}
	}
	return &schema{Type: []string{"string", "integer"}}
}
