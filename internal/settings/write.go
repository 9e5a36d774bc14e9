package settings

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// Export returns a config file that holds every setting with the value that
// args and env give it. It neither reads nor writes a secret, only where to find
// one. Paths are absolute, so that the file may be kept anywhere.
//
// It refuses if the text is meant for target, and that is the config file whose
// secrets it would leave out, or if one of the checks finds fault with the routes.
func Export(args, env []string, target string, checks ...func(routespec.Spec) error) ([]byte, error) {
	flags, err := parseFlags(args)
	if err != nil {
		return nil, err
	}
	flags.migrating = true
	s, err := parse(flags, newEnvironment(env))
	if err != nil {
		return nil, err
	}
	for _, check := range checks {
		if err := check(s.Direct); err != nil {
			return nil, err
		}
	}
	var b bytes.Buffer
	fmt.Fprintf(&b, "# Flags and variables beat this file. Routes, listeners and certificates apply\n"+
		"# live; any other change starts a new process, which takes over the ports.\napiVersion: %s\nkind: %s\n", fileVersion, fileKind)
	for _, g := range s.table() {
		fmt.Fprintf(&b, "\n## %s\n\n", g.title)
		for _, r := range g.rows {
			e := s.entries[r.name]
			if r.kind.isSecret && len(e.items) > 0 && strings.HasPrefix(e.origin, s.File+":") && sameFile(s.File, target) {
				return nil, fmt.Errorf("%s is a secret, which would be lost; write to another file, or make it {file: PATH} first", e.origin)
			}
			node, err := e.node(r)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", e.origin, err)
			}
			line, err := yaml.Marshal(map[string]*yaml.Node{r.key(): node})
			if err != nil {
				return nil, fmt.Errorf("%s: %w", e.origin, err)
			}
			fmt.Fprintf(&b, "# %s\n%s", r.help, line)
		}
	}
	b.WriteString("\n## Routes, listeners and certificates\n\n")
	b.Write(s.Direct.YAML())
	return b.Bytes(), nil
}

// WriteNew writes an exported file, and never over the contents of another: that
// may be the config file of a running router, which would apply it at once.
func WriteNew(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.Mode().IsRegular() && info.Size() > 0:
		err = fmt.Errorf("%s exists, and is left as it is; write to a new file, and move that into place", path)
	default:
		_, err = file.Write(text)
	}
	return errors.Join(err, file.Close())
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// node returns the entry as it is written in a config file.
func (e entry) node(r row) (*yaml.Node, error) {
	kept := e.reference
	if r.kind.isSecret && len(e.items) > 0 {
		variable, _, _ := strings.Cut(r.variables, " ")
		if e.variable {
			variable = e.origin
		}
		kept = secret.Value{Env: cmp.Or(variable, "ZONEROUTER_"+r.shouted())}
	}
	var items []*yaml.Node
	for _, item := range e.items {
		if r.kind.isPath && isRelative(item) {
			var err error
			if item, err = filepath.Abs(item); err != nil {
				return nil, err
			}
		}
		items = append(items, scalar(r.kind.shape, item))
	}
	reference := func(key, value string) *yaml.Node {
		return &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle, Content: []*yaml.Node{scalar(textShape, key), scalar(textShape, value)}}
	}
	switch {
	case kept.Env != "":
		return reference("env", kept.Env), nil
	case kept.File != "":
		return reference("file", kept.File), nil
	case r.kind.shape == listShape:
		return &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, Content: items}, nil
	case len(items) == 0:
		return scalar(textShape, ""), nil
	}
	return items[0], nil
}

func scalar(s shape, text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if value, err := strconv.ParseBool(text); err == nil && s == booleanShape {
		node.Value = strconv.FormatBool(value)
	} else if value, err := strconv.ParseFloat(text, 64); err == nil && s == numberShape {
		node.Value = strconv.FormatFloat(value, 'f', -1, 64)
	} else {
		node.Tag = "!!str"
		if strings.ContainsAny(text, "\r\n") || yamldoc.IsOldBoolean(text) {
			node.Style = yaml.DoubleQuotedStyle
		}
	}
	return node
}
