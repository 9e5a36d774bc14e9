package yamldoc

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Outline is where the fields of a node stand, without their values. It takes a
// fraction of the node's memory.
type Outline struct {
	step   string // a key, or a position in a list
	line   int
	fields []Outline
}

// OutlineOf returns the outline of n.
func OutlineOf(n *Node) Outline {
	return Outline{line: n.Line, fields: outlineFields(n, map[*Node][]Outline{})}
}

// outlineFields shares the fields of an anchor among its aliases.
func outlineFields(n *Node, anchors map[*Node][]Outline) []Outline {
	fields, seen := anchors[n]
	switch {
	case seen:
	case n.Kind == yaml.MappingNode:
		fields = make([]Outline, 0, len(n.Content)/2)
		for pair := range slices.Chunk(n.Content, 2) {
			fields = append(fields, Outline{pair[0].Value, pair[0].Line, outlineFields(pair[1], anchors)})
		}
	case n.Kind == yaml.SequenceNode:
		for i, item := range n.Content {
			fields = append(fields, Outline{strconv.Itoa(i), item.Line, outlineFields(item, anchors)})
		}
	}
	if n.Anchor != "" {
		anchors[n] = fields
	}
	return fields
}

// LineOf is [LineOf] for the node that was outlined.
func (o Outline) LineOf(field string) int {
	for _, step := range pathStep.FindAllString(field, -1) {
		i := slices.IndexFunc(o.fields, func(f Outline) bool { return f.step == strings.Trim(step, "[]") })
		if i < 0 {
			break
		}
		o = o.fields[i]
	}
	return o.line
}
