package filter

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// Config is a filter as people write it, in the config file or as the value of an
// annotation. Its fields have json and doc tags, and one may have the tag short.
type Config interface {
	// Build checks it, and returns the filter.
	Build(*Site) (table.Filter, error)
}

// Site is the route that a [Config] was written on.
type Site struct {
	// Path is what the route matches.
	Path string
	// Operator means that no tenant wrote it.
	Operator bool
	// Relayed means that the route is not read as HTTP.
	Relayed bool
	// Read returns a secret's text. On a tenant's route the value names a Secret.
	Read func(secret.Value) (string, error)
	// Backend adds a Service or addresses to the route's backends, and returns its number.
	Backend func(Words) (int, error)
}

// Words is written as a list, or as one text with commas or blanks.
type Words []string

// UnmarshalNode reads either form.
func (w *Words) UnmarshalNode(n *yamldoc.Node) error {
	var items []string
	var err error
	if n.Kind == yaml.ScalarNode {
		items = []string{n.Value}
	} else {
		_, err = yamldoc.Decode(n, "", &items)
	}
	*w = SplitWords(strings.Join(items, ","))
	return err
}

// SplitWords splits a text at its commas and blanks.
func SplitWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r <= ' ' })
}

// Duration is written with its unit.
type Duration time.Duration

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if *d = Duration(parsed); err != nil || parsed < 0 {
		return errors.New("expected a duration with its unit, such as 500ms or 1m")
	}
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// HeaderName returns a name in lower case, if it is one that a filter may set.
func HeaderName(name string) (string, error) {
	if lower := message.Lower(name); message.IsToken(name) && !message.IsHopByHop(lower) && lower != "host" {
		return lower, nil
	}
	return "", fmt.Errorf("%.60q is not a header that can be set", name)
}

// HeaderNames is [HeaderName] for a list.
func HeaderNames(names []string) (lower []string, err error) {
	lower = make([]string, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		lower[i], err = HeaderName(names[i])
	}
	return lower, err
}
