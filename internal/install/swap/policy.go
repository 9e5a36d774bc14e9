package swap

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Policy returns the expressions of a MutatingAdmissionPolicy. It has a single
// mutation, because under failurePolicy Ignore those before a failed one would stay.
func (s *Swap) Policy() (variables []admissionv1.Variable, condition, mutation string) {
	condition = fmt.Sprintf("object.spec.containers.exists(c, c.name == %q && !has(c.command) && !has(c.args))", Container)
	env := func(hostNetwork bool) string {
		added, removed := s.variables(hostNetwork)
		return fmt.Sprintf("dyn(object.spec.containers[variables.index].env.filter(e, !(e.name in %s))) + dyn(%s)", encode(removed), literal(encode(added)))
	}
	variables = []admissionv1.Variable{
		{Name: "index", Expression: fmt.Sprintf("object.spec.containers.map(c, c.name).indexOf(%q)", Container)},
		{Name: "router", Expression: `"/spec/containers/" + string(variables.index)`},
		{Name: "init", Expression: "has(object.spec.initContainers) ? object.spec.initContainers : []"},
		{Name: "env", Expression: fmt.Sprintf("has(object.spec.hostNetwork) && object.spec.hostNetwork\n? %s\n: %s", env(true), env(false))},
	}

	const router = "ROUTER"
	step := func(path, value string) string {
		quoted := strconv.Quote(path)
		if rest, ok := strings.CutPrefix(path, router); ok {
			quoted = "variables.router + " + strconv.Quote(rest)
		}
		return fmt.Sprintf(`JSONPatch{op: "add", path: %s, value: %s}`, quoted, value)
	}
	steps := []string{
		step("/spec/initContainers", fmt.Sprintf("variables.init.filter(c, !(c.name in %s))", encode(haproxyContainers))),
		step(router+"/env", "variables.env"),
	}
	for _, o := range s.fixed(router) {
		steps = append(steps, step(o.Path, literal(o.Value)))
	}
	mutation = fmt.Sprintf("variables.init.filter(c, c.name == %q).map(c, %s) + [\n  %s\n]",
		sidecar, step(router+"/resources", "c.resources"), strings.Join(steps, ",\n  "))
	return variables, condition, mutation
}

// literal writes JSON that holds no numbers as CEL, whose maps must have values
// of one type.
func literal(text json.RawMessage) string {
	var parts []string
	switch text[0] {
	case '[':
		var items []json.RawMessage
		utilruntime.Must(json.Unmarshal(text, &items))
		for _, item := range items {
			parts = append(parts, literal(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case '{':
		var fields map[string]json.RawMessage
		utilruntime.Must(json.Unmarshal(text, &fields))
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			parts = append(parts, fmt.Sprintf("%q: dyn(%s)", key, literal(fields[key])))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return string(text) // CEL knows every escape that Go's JSON writes.
}
