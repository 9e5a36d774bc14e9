package yamldoc

import (
	"encoding"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Unmarshaler is a type that has several written forms.
type Unmarshaler interface {
	// UnmarshalNode is not called for a null. An [*Error] that it returns has
	// a Field relative to n; any other error is placed at n.
	UnmarshalNode(n *Node) error
}

// Decode fills the value that out points to, naming struct fields by their
// json tags as Kubernetes types do. field is n's own path, for messages.
//
// The target decides how a scalar is read, so that quotes make no difference:
// a string gets the text as it was written, be it 30, true or 1.10. A null
// leaves its target alone. Types may implement [Unmarshaler],
// [encoding.TextUnmarshaler] or [json.Unmarshaler].
//
// A struct may be written as the value of its field with the tag short.
//
// Unknown fields are skipped and returned, each with its near miss. The error,
// an [*Error], is the first value that does not fit.
func Decode(n *Node, field string, out any) (unknown []*Error, err error) {
	var d decoder
	if field != "" {
		d.path = []string{field}
	}
	err = d.value(n, reflect.ValueOf(out).Elem())
	return d.unknown, err
}

type decoder struct {
	// path holds ".name" and "[key]" steps.
	path    []string
	unknown []*Error
}

func (d *decoder) errorf(n *Node, format string, args ...any) *Error {
	return &Error{Line: n.Line, Field: strings.TrimPrefix(strings.Join(d.path, ""), "."), Message: fmt.Sprintf(format, args...)}
}

func (d *decoder) mismatch(n *Node, want string) error {
	found := "text"
	switch {
	case n.Kind == yaml.MappingNode:
		found = "a mapping"
	case n.Kind == yaml.SequenceNode:
		found = "a list"
	case len(n.Value) <= 40 && want != wantMapping && want != wantList:
		found = strconv.Quote(n.Value)
	}
	return d.errorf(n, "expected %s, found %s", want, found)
}

const (
	wantMapping = "a mapping of keys to values"
	wantList    = "a list"
)

func (d *decoder) at(step string, n *Node, v reflect.Value) error {
	d.path = append(d.path, step)
	err := d.value(n, v)
	d.path = d.path[:len(d.path)-1]
	return err
}

func (d *decoder) value(n *Node, v reflect.Value) error {
	if IsNull(n) {
		return nil
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		return d.value(n, v.Elem())
	}
	if handled, err := d.custom(n, v); handled {
		return err
	}
	switch {
	case v.Kind() == reflect.Struct:
		return d.structure(n, v)
	case v.Kind() == reflect.Map:
		return d.mapping(n, v)
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		return d.list(n, v)
	}
	return d.scalar(n, v)
}

// custom lets a type decode itself.
func (d *decoder) custom(n *Node, v reflect.Value) (handled bool, err error) {
	switch u := v.Addr().Interface().(type) {
	case Unmarshaler:
		err = u.UnmarshalNode(n)
	case encoding.TextUnmarshaler:
		if n.Kind != yaml.ScalarNode {
			return true, d.mismatch(n, "a single value")
		}
		err = u.UnmarshalText([]byte(n.Value))
	case json.Unmarshaler:
		err = unmarshalJSON(n, u)
	default:
		return false, nil
	}
	if inner, ok := errors.AsType[*Error](err); ok {
		e := d.errorf(n, "%s", inner.Message)
		e.Line, e.Field = inner.Line, strings.ReplaceAll(strings.Trim(e.Field+"."+inner.Field, "."), ".[", "[")
		return true, e
	} else if _, ok := errors.AsType[*time.ParseError](err); ok {
		return true, d.mismatch(n, "a time such as 2026-01-31T09:30:00Z")
	} else if err != nil {
		return true, d.errorf(n, "%v", err)
	}
	return true, nil
}

func unmarshalJSON(n *Node, u json.Unmarshaler) error {
	var value any
	if err := n.Decode(&value); err != nil {
		return err
	}
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return u.UnmarshalJSON(text)
}

// Repeated returns the first key that a mapping has twice, or nil. Parsers
// differ on which value counts, so [Decode] takes neither.
func Repeated(mapping *Node) *Error {
	seen := make(map[string]int)
	for i := 0; i < len(mapping.Content); i += 2 {
		key := mapping.Content[i]
		if first, twice := seen[key.Value]; twice {
			return &Error{Line: key.Line, Message: fmt.Sprintf(`the key "%s" is also on line %d`, printable(key.Value), first)}
		}
		seen[key.Value] = key.Line
	}
	return nil
}

// pairs calls visit for each pair of a mapping.
func (d *decoder) pairs(n *Node, visit func(key, value *Node) error) error {
	if n.Kind != yaml.MappingNode {
		return d.mismatch(n, wantMapping)
	}
	if e := Repeated(n); e != nil {
		return d.errorf(&Node{Line: e.Line}, "%s", e.Message)
	}
	for i := 0; i < len(n.Content); i += 2 {
		key := n.Content[i]
		if key.Kind != yaml.ScalarNode {
			return d.mismatch(key, "a key")
		}
		if err := visit(key, n.Content[i+1]); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) structure(n *Node, v reflect.Value) error {
	fields := fieldsOf(v.Type())
	if fields.short != nil && n.Kind != yaml.MappingNode {
		return d.value(n, v.FieldByIndex(fields.short))
	}
	return d.pairs(n, func(key, value *Node) error {
		if f, ok := fields.byName[key.Value]; ok {
			return d.at(f.step, value, v.FieldByIndex(f.index))
		}
		e := d.errorf(key, "unknown field%s", fields.hint(key.Value))
		e.Field = strings.TrimPrefix(e.Field+"."+printable(key.Value), ".")
		d.unknown = append(d.unknown, e)
		return nil
	})
}

// printable returns a key as it may appear in a message. A long one may be a
// line of a misindented private key.
func printable(key string) string {
	if len(key) > 60 {
		key = key[:8] + "..."
	}
	quoted := strconv.QuoteToASCII(key)
	return quoted[1 : len(quoted)-1]
}

func (d *decoder) mapping(n *Node, v reflect.Value) error {
	t := v.Type()
	v.Set(reflect.MakeMapWithSize(t, len(n.Content)/2))
	return d.pairs(n, func(key, value *Node) error {
		element := reflect.New(t.Elem()).Elem()
		err := d.at("["+key.Value+"]", value, element)
		v.SetMapIndex(reflect.ValueOf(key.Value).Convert(t.Key()), element)
		return err
	})
}

func (d *decoder) list(n *Node, v reflect.Value) error {
	if n.Kind != yaml.SequenceNode {
		return d.mismatch(n, wantList)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		if err := d.at("["+strconv.Itoa(i)+"]", item, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

var leadingZero = regexp.MustCompile(`^[-+]?0\d`)

func (d *decoder) scalar(n *Node, v reflect.Value) error {
	// unquoted reads the text as the library would without quotes.
	unquoted := func(out any) error { return (&Node{Kind: n.Kind, Value: n.Value}).Decode(out) }
	switch v.Kind() {
	case reflect.String, reflect.Slice:
		if n.Kind != yaml.ScalarNode {
			return d.mismatch(n, "text (in quotes, if it starts with [ or { or holds a colon)")
		}
		if v.Kind() == reflect.String {
			v.SetString(n.Value)
			return nil
		}
		data, err := base64.StdEncoding.DecodeString(n.Value)
		if err != nil {
			return d.errorf(n, "%v", err)
		}
		v.SetBytes(data)
	case reflect.Bool:
		if n.Kind != yaml.ScalarNode || n.Value == "" || unquoted(v.Addr().Interface()) != nil {
			return d.mismatch(n, "true or false")
		}
	default:
		var number float64
		if n.Kind != yaml.ScalarNode || n.Value == "" || unquoted(&number) != nil {
			return d.mismatch(n, "a number")
		}
		if leadingZero.MatchString(n.Value) {
			return d.mismatch(n, "a number without a leading zero, which may mean octal")
		}
		if !v.CanFloat() && number != math.Trunc(number) {
			return d.mismatch(n, "a whole number")
		}
		if unquoted(v.Addr().Interface()) != nil {
			return d.errorf(n, "%.40s is out of range", n.Value)
		}
	}
	return nil
}
