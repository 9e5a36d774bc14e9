package yamldoc

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// resolver replaces aliases by what they stand for, without copying it, and
// measures how large the document would be if it were written out.
type resolver struct {
	offset int
	// anchors holds the anchored nodes that are complete.
	anchors map[*Node]extent
	aliased int
}

type extent struct{ values, height int }

func (r *resolver) resolve(n *Node, depth int) (*Node, extent, error) {
	n.Line += r.offset
	if n.Kind == yaml.AliasNode {
		e, complete := r.anchors[n.Alias]
		r.aliased += e.values
		switch {
		case !complete:
			return nil, e, &Error{Line: n.Line, Message: "an alias stands for a value that holds it"}
		case r.aliased > MaxAliased:
			return nil, e, &Error{Line: n.Line, Message: fmt.Sprintf("aliases expand to more than the limit of %d values", MaxAliased)}
		case depth+e.height > MaxDepth:
			return nil, e, tooDeep(n.Line)
		}
		return n.Alias, e, nil
	}
	e := extent{values: 1 + len(n.Value)/256}
	if depth > MaxDepth {
		return nil, e, tooDeep(n.Line)
	}
	for i, child := range n.Content {
		child, inner, err := r.resolve(child, depth+1)
		if err != nil {
			return nil, e, err
		}
		n.Content[i] = child
		e = extent{e.values + inner.values, max(e.height, inner.height+1)}
	}
	if n.Anchor != "" {
		r.anchors[n] = e
	}
	return n, e, merge(n)
}

// merge replaces a mapping's << keys by the pairs that they bring and it lacks.
func merge(n *Node) error {
	if k, _ := pair(n, "<<"); k == nil {
		return nil
	}
	var own, sources []*Node
	have := map[string]bool{}
	for i := 0; i < len(n.Content); i += 2 {
		switch k, v := n.Content[i], n.Content[i+1]; {
		case k.Tag != "!!merge":
			own, have[k.Value] = append(own, k, v), true
		case v.Kind == yaml.SequenceNode:
			sources = append(sources, v.Content...)
		default:
			sources = append(sources, v)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return &Error{Line: source.Line, Message: "<< can merge only mappings"}
		}
		for i := 0; i < len(source.Content); i += 2 {
			if k := source.Content[i]; !have[k.Value] {
				own, have[k.Value] = append(own, k, source.Content[i+1]), true
			}
		}
	}
	n.Content = own
	return nil
}
