package yamldoc

import (
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Outline is where the fields of a node stand, without their values. It takes a
// fraction of the node's memory.
type Outline []field

type field struct {
	// step is the hash of a key, or of a position in a list.
	step uint32
	// Its own fields are those from first up to end.
	line, first, end int32
}

func hashStep(step string) uint32 { return crc32.ChecksumIEEE([]byte(step)) }

// OutlineOf returns the outline of n.
func OutlineOf(n *Node) Outline {
	o := append(make(Outline, 0, 64), field{line: int32(n.Line)})
	o.expand(0, n, map[*Node]int{})
	return slices.Clone(o)
}

// expand adds the fields of n, which is at that index. Aliases share those of their anchor.
func (o *Outline) expand(at int, n *Node, anchors map[*Node]int) {
	if anchor, seen := anchors[n]; seen {
		(*o)[at].first, (*o)[at].end = (*o)[anchor].first, (*o)[anchor].end
		return
	} else if n.Anchor != "" {
		anchors[n] = at
	}
	first, width := len(*o), 1
	if n.Kind == yaml.MappingNode {
		width = 2
	}
	for i := 0; i < len(n.Content); i += width {
		step := n.Content[i].Value
		if width == 1 {
			step = strconv.Itoa(i)
		}
		*o = append(*o, field{step: hashStep(step), line: int32(n.Content[i].Line)})
	}
	(*o)[at].first, (*o)[at].end = int32(first), int32(len(*o))
	for i := range len(n.Content) / width {
		o.expand(first+i, n.Content[i*width+width-1], anchors)
	}
}

// LineOf is [LineOf] for the node that was outlined.
func (o Outline) LineOf(path string) int {
	at := o[0]
	for _, step := range pathStep.FindAllString(path, -1) {
		hash, fields := hashStep(strings.Trim(step, "[]")), o[at.first:at.end]
		i := slices.IndexFunc(fields, func(f field) bool { return f.step == hash })
		if i < 0 {
			break
		}
		at = fields[i]
	}
	return int(at.line)
}
