//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

func loadCases(dir string, only *regexp.Regexp) ([]*Case, error) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.yaml"))
	var cases []*Case
	for _, path := range paths {
		all, err := loadFile(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for _, c := range all {
			if slices.ContainsFunc(c.checkIDs(), only.MatchString) {
				cases = append(cases, c)
			}
		}
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("no cases in %s match %q", dir, only)
	}
	return cases, nil
}

func loadFile(path string) ([]*Case, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if data, err = yaml.YAMLToJSONStrict(data); err != nil {
		return nil, err
	}
	var file File
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&file); err != nil {
		return nil, err
	}
	taken := map[string]bool{}
	for _, c := range file.Cases {
		c.topic = strings.TrimSuffix(filepath.Base(path), ".yaml")
		env := map[string]Text{}
		maps.Copy(env, file.Env)
		maps.Copy(env, c.Env)
		c.Env = env
		if c.Routes == nil {
			c.Routes = []Route{{}}
		}
		for _, id := range append(c.checkIDs(), c.Name) {
			if taken[id] {
				return nil, fmt.Errorf("the name %q is used twice", id)
			}
			taken[id] = true
		}
		for _, k := range c.Checks {
			if (k.Want == nil) != (k.Name == "") {
				return nil, fmt.Errorf("case %s: a check needs both a name and a want", c.Name)
			}
		}
	}
	return file.Cases, nil
}

func (c *Case) checkID(k Check) string { return c.topic + "/" + c.Name + "/" + k.Name }

func (c *Case) checkIDs() (ids []string) {
	for _, k := range c.Checks {
		if k.Want != nil {
			ids = append(ids, c.checkID(k))
		}
	}
	return ids
}

func (k Check) changesObjects() bool { return k.Apply != nil || k.Delete != nil }

func (c *Case) changesObjects() bool { return slices.ContainsFunc(c.Checks, Check.changesObjects) }

func (c *Case) readsStatus() bool {
	return slices.ContainsFunc(c.Checks, func(k Check) bool { return k.Status != "" })
}
