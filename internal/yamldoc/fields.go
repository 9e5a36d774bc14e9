package yamldoc

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
)

// structFields are the fields of a struct type, embedded ones included.
type structFields struct {
	names  []string
	byName map[string]structField
	short  []int
}

type structField struct {
	step  string
	index []int
	typ   reflect.Type
}

var fieldCache sync.Map // reflect.Type to *structFields

func fieldsOf(t reflect.Type) *structFields {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(*structFields)
	}
	s := &structFields{byName: map[string]structField{}}
	s.collect(t, nil)
	fieldCache.Store(t, s)
	return s
}

func (s *structFields) collect(t reflect.Type, index []int) {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct:
			s.collect(f.Type, slices.Concat(index, f.Index))
		case name != "" && name != "-" && f.IsExported():
			s.names = append(s.names, name)
			s.byName[name] = structField{"." + name, slices.Concat(index, f.Index), f.Type}
			if _, short := f.Tag.Lookup("short"); short && index == nil {
				s.short = f.Index
			}
		}
	}
}

// hint says what an unknown field may have been meant as: a misspelt one, or
// one that is not indented far enough.
func (s *structFields) hint(name string) string {
	if hint := nearmiss.Hint(name, s.names); hint != "" {
		return hint
	}
	for _, parent := range s.names {
		t := s.byName[parent].typ
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if t.Kind() == reflect.Struct && slices.Contains(fieldsOf(t).names, name) {
			return fmt.Sprintf("; did you mean to indent it under %q?", parent)
		}
	}
	return ""
}
