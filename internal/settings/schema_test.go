package settings

import (
	"encoding/json"
	"reflect"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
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
	AdditionalProperties json.RawMessage            `json:"additionalProperties,omitempty"`
	MaxProperties        int                        `json:"maxProperties,omitempty"`
	Properties           map[string]json.RawMessage `json:"properties,omitempty"`
}

// closed, as AdditionalProperties, allows none.
var closed = json.RawMessage("false")

func configSchema() []byte {
	root := schema{
		Schema: "http://json-schema.org/draft-07/schema#", Title: "zonerouter " + fileKind,
		Type: []string{"object"}, Required: []string{"kind"}, AdditionalProperties: closed, Properties: map[string]json.RawMessage{},
	}
	for _, f := range routespec.FieldsOf(reflect.TypeFor[routespec.Spec]()) {
		list := schemaOf(f.Type)
		list.Description, list.Type = f.Doc, append(list.Type, "null")
		root.Properties[f.Name] = encode(list)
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
		s.Type, s.AdditionalProperties, s.MaxProperties = []string{"string", "object"}, closed, 1
		s.Properties = map[string]json.RawMessage{"env": name, "file": name}
	case k.shape == listShape:
		s.Type, s.Items = []string{"array", "string"}, &schema{Type: s.Type}
	case k.shape == booleanShape:
		s.Type, s.Default = []string{"boolean"}, json.RawMessage(r.preset)
	}
	return s
}

// schemaOf describes a part of [routespec.Spec].
func schemaOf(t reflect.Type) schema {
	switch t {
	case reflect.TypeFor[routespec.PEM]():
		return schema{Type: []string{"string", "object"}, AdditionalProperties: closed, Properties: map[string]json.RawMessage{
			"file": encode(schema{Type: []string{"string"}, Description: "A path, relative to this file. Changes apply live."}),
			"env":  encode(schema{Type: []string{"string"}, Description: "The name of an environment variable."}),
		}}
	case reflect.TypeFor[routespec.Addresses]():
		item := schemaOf(t.Elem())
		return schema{Type: []string{"array", "string", "integer"}, Items: &item}
	case reflect.TypeFor[secret.Value]():
		return schemaOf(reflect.TypeFor[routespec.PEM]())
	case reflect.TypeFor[filter.Words](), reflect.TypeFor[routespec.Names]():
		return schema{Type: []string{"array", "string", "integer"}, Items: &schema{Type: []string{"string", "integer"}}}
	}
	switch t.Kind() {
	case reflect.Struct:
		s := schema{Type: []string{"object"}, Properties: map[string]json.RawMessage{}, AdditionalProperties: closed}
		for _, f := range routespec.FieldsOf(t) {
			property := schemaOf(f.Type)
			if property.Description, property.Enum = f.Doc, f.Enum; f.Short {
				s.Type = append(s.Type, "array", "string", "integer", "boolean")
			}
			if s.Properties[f.Name] = encode(property); f.Required {
				s.Required = append(s.Required, f.Name)
			}
		}
		return s
	case reflect.Slice:
		return schema{Type: []string{"array"}, Items: new(schemaOf(t.Elem()))}
	case reflect.Map:
		return schema{Type: []string{"object"}, AdditionalProperties: json.RawMessage(`{"type":["string","number","boolean"]}`)}
	case reflect.Bool:
		return schema{Type: []string{"boolean"}}
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.Float64:
		return schema{Type: []string{"number"}}
	case reflect.Uint16:
		return schema{Type: []string{"integer"}}
	}
	return schema{Type: []string{"string", "integer"}}
}

func encode[T schema | string](v T) json.RawMessage {
	text, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		panic(err) // A default in the table is not what its shape says.
	}
	return text
}
