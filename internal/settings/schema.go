package settings

import (
	"encoding/json"

	"github.com/zonerouter/zonerouter/internal/control/direct"
)

// schema is as much of JSON Schema as the config file needs.
type schema struct {
	Schema      string   `json:"$schema,omitempty"`
	Title       string   `json:"title,omitempty"`
	Description string   `json:"description,omitempty"`
	Type        []string `json:"type,omitempty"`
	Const       string   `json:"const,omitempty"`
	Enum        []string `json:"enum,omitempty"`
	Items       *schema  `json:"items,omitempty"`

	Default              json.RawMessage            `json:"default,omitempty"`
	Required             []string                   `json:"required,omitempty"`
	AdditionalProperties *bool                      `json:"additionalProperties,omitempty"`
	MaxProperties        int                        `json:"maxProperties,omitempty"`
	Properties           map[string]json.RawMessage `json:"properties,omitempty"`
}

// Schema returns the JSON Schema of the config file.
func Schema() []byte {
	root := schema{
		Schema: "http://json-schema.org/draft-07/schema#", Title: "zonerouter " + fileKind,
		Type: []string{"object"}, Required: []string{"kind"}, AdditionalProperties: new(false), Properties: direct.Schema(),
	}
	root.Properties["apiVersion"] = encode(schema{Const: fileVersion})
	root.Properties["kind"] = encode(schema{Const: fileKind})
	for _, r := range new(Settings).rows() {
		root.Properties[r.key()] = encode(r.schema())
	}
	return append(encode(root), '\n')
}

func (r row) schema() schema {
	s := schema{Description: r.help, Type: []string{"string", "number"}}
	if r.preset != "" {
		s.Default = encode(r.preset)
	}
	switch k := r.kind; {
	case k.shape == numberShape:
		s.Default = json.RawMessage(r.preset)
	case k.choices != nil:
		s.Type, s.Enum = nil, k.choices
		if r.preset == "" {
			s.Enum = append([]string{""}, k.choices...)
		}
	case k.isSecret:
		name := encode(schema{Type: []string{"string"}})
		s.Type, s.AdditionalProperties, s.MaxProperties = []string{"string", "object"}, new(false), 1
		s.Properties = map[string]json.RawMessage{"env": name, "file": name}
	case k.shape == listShape:
		s.Type, s.Items = []string{"array", "string"}, &schema{Type: s.Type}
	case k.shape == booleanShape:
		s.Type, s.Default = []string{"boolean"}, json.RawMessage(r.preset)
	}
	return s
}

func encode[T schema | string](v T) json.RawMessage {
	text, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		panic(err) // A default in the table is not what its shape says.
	}
	return text
}
