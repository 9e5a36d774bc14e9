// Package secret is a value in the config file that may be kept elsewhere:
//
//	password: {env: STATS_PASSWORD}
//	key: {file: tls/shop.key}
package secret

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// maxSize is the most that is read from a file.
const maxSize = 4 << 20

// Value is text, or says where to find it. At most one field is set.
type Value struct{ Text, Env, File string }

// UnmarshalNode reads text, {env: NAME} or {file: PATH}.
func (v *Value) UnmarshalNode(n *yamldoc.Node) error {
	if n.Kind == yaml.ScalarNode {
		*v = Value{Text: n.Value}
		return nil
	}
	var reference struct {
		Env  string `json:"env"`
		File string `json:"file"`
	}
	if err := yamldoc.DecodeStrictly(n, &reference); err != nil {
		return err
	}
	if (reference.Env == "") == (reference.File == "") {
		return errors.New("give either {env: NAME} or {file: PATH}")
	}
	*v = Value{Env: reference.Env, File: reference.File}
	return nil
}

// In returns v with a relative file taken to lie in dir, as an absolute path.
func (v Value) In(dir string) Value {
	if v.File != "" && !filepath.IsAbs(v.File) {
		v.File = filepath.Join(dir, v.File)
		if absolute, err := filepath.Abs(v.File); err == nil {
			v.File = absolute
		}
	}
	return v
}

// Read returns the text as it is now, with any final line break.
func (v Value) Read() (string, error) {
	switch {
	case v.Env != "":
		if text := os.Getenv(v.Env); text != "" {
			return text, nil
		}
		return "", fmt.Errorf("the variable %s is not set", v.Env)
	case v.File != "":
		f, err := os.Open(v.File)
		if err != nil {
			return "", err
		}
		defer f.Close()
		data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
		if len(data) > maxSize {
			return "", fmt.Errorf("%s is larger than the limit of %d MiB", v.File, maxSize>>20)
		}
		return string(data), err
	}
	return v.Text, nil
}

// String returns the reference as YAML, and never the text.
func (v Value) String() string {
	switch {
	case v.Env != "":
		return fmt.Sprintf("{env: %q}", v.Env)
	case v.File != "":
		return fmt.Sprintf("{file: %q}", v.File)
	case v.Text != "":
		return "<hidden>"
	}
	return ""
}

// withheld is the variable that is written in place of inline text.
const withheld = "KEY_WAS_NOT_WRITTEN"

// MarshalJSON writes the reference, and never the text.
func (v Value) MarshalJSON() ([]byte, error) {
	if v.File != "" {
		return json.Marshal(map[string]string{"file": v.File})
	}
	return json.Marshal(map[string]string{"env": cmp.Or(v.Env, withheld)})
}
