package direct

import (
	"errors"
	"fmt"
	"slices"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/table"
)

// errUnread stands for a secret while an entry is only being checked.
var errUnread = errors.New("not read yet")

// readRules takes the keys of the everyday filters, and their annotations.
func (e *entry) readRules(keys everyday.Rules, annotations map[string]string) {
	annotated, faults := everyday.FromAnnotations(annotations)
	for _, f := range faults {
		e.fail("annotations["+f.Annotation+"]", "%w", f.Err)
	}
	for _, kind := range everyday.Kinds {
		if annotated.Has(kind) && keys.Has(kind) {
			e.fail(kind.Key, "is also given as the annotation %s", kind.Annotation)
		}
	}
	if annotated != nil && annotated.BasicAuth != nil {
		e.fail("annotations[zonerouter.io/basic-auth]", "names a Secret; here, use basicAuth: {users: {file: PATH}}")
	}
	e.rules = []*everyday.Rules{&keys, annotated}
	_, faults = e.filters(func(secret.Value) (string, error) { return "", errUnread }, func(targets []target) { e.others = append(e.others, targets) })
	for _, f := range faults {
		if !errors.Is(f.Err, errUnread) {
			e.fail(f.Key, "%w", f.Err)
		}
	}
}

// filters builds the everyday filters, and shows each further backend to add.
func (e *entry) filters(read func(secret.Value) (string, error), add func([]target)) (filters []table.Filter, faults []everyday.Fault) {
	backends := 0
	site := &filter.Site{Path: e.name.Path, Operator: true, Relayed: !e.name.Termination.IsHTTP(), Read: read, Backend: func(to filter.Words) (_ int, err error) {
		targets := make([]target, len(to))
		for i, text := range to {
			if targets[i].address, err = parseAddress(text); err != nil {
				return 0, fmt.Errorf("%.80q: %w", text, err)
			}
		}
		if len(to) == 0 {
			return 0, errors.New("an address is required")
		}
		add(targets)
		backends++
		return backends, nil
	}}
	for _, rules := range e.rules {
		built, failed := rules.Build(site)
		filters, faults = append(filters, built...), append(faults, failed...)
	}
	return filters, faults
}

// allTargets returns those of all its backends.
func (e *entry) allTargets() []target {
	return slices.Concat(append([][]target{e.targets}, e.others...)...)
}
