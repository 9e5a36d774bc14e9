package routespec

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/yamldoc"
)

// FromFile reads the [Keys] of the config file at path, whose root is given.
// Each error is a line that starts with the file and line.
func FromFile(root *yamldoc.Node, path string) (Spec, error) {
	s, err := fromFile(root, path)
	if err != nil {
		return Spec{}, err
	}
	at := object.Origin{File: path, Line: yamldoc.LineOf(root, "include")}
	if _, err := yamldoc.Decode(yamldoc.Get(root, "include"), "include", &s.Include); err != nil {
		return Spec{}, fmt.Errorf("%s: %w", at, err)
	}
	if s.Include == "" {
		return s, nil
	}
	s.Include = secret.Value{File: s.Include}.In(filepath.Dir(path)).File
	files, err := os.ReadDir(s.Include)
	if err != nil {
		return Spec{}, fmt.Errorf("%s: include: %w", at, err)
	}
	own, _ := os.Stat(path) // it has just been read
	for _, file := range files {
		name, extension := filepath.Join(s.Include, file.Name()), strings.ToLower(filepath.Ext(file.Name()))
		// Editors and the kubelet keep files of their own under a dot.
		if info, _ := os.Stat(name); file.Name()[0] != '.' && (extension == ".yaml" || extension == ".yml") && !os.SameFile(info, own) {
			err = errors.Join(err, s.include(name))
		}
	}
	return s, err
}

func (s *Spec) include(path string) error {
	docs, err := yamldoc.ReadFile(path)
	if err != nil {
		return yamldoc.InFile(path, err)
	}
	for _, doc := range docs {
		root, err := doc.Parse()
		if err != nil {
			return yamldoc.InFile(path, err)
		}
		var keys struct {
			APIVersion   ignored `json:"apiVersion"`
			Kind         ignored `json:"kind"`
			Routes       ignored `json:"routes"`
			Listeners    ignored `json:"listeners"`
			Certificates ignored `json:"certificates"`
		}
		if err := yamldoc.DecodeStrictly(root, &keys); err != nil {
			return yamldoc.InFile(path, fmt.Errorf("%w; an included file holds only routes, listeners and certificates", err))
		}
		more, err := fromFile(root, path)
		if err != nil {
			return err
		}
		s.Routes, s.Listeners, s.Certificates = append(s.Routes, more.Routes...), append(s.Listeners, more.Listeners...), append(s.Certificates, more.Certificates...)
	}
	return nil
}

// ignored is a value that is read elsewhere.
type ignored struct{}

func (*ignored) UnmarshalNode(*yamldoc.Node) error { return nil }
