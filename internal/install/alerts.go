package install

import (
	"fmt"
	"strings"
)

type ruleGroup struct {
	Name  string `json:"name"`
	Rules []struct {
		Alert       string            `json:"alert"`
		Expr        string            `json:"expr"`
		For         string            `json:"for,omitempty"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"rules"`
}

// prometheusRule holds the alerts of some files in deploy/, kept to one job.
// Otherwise each router of a cluster would raise every other's alerts too.
func prometheusRule(name, job string, files ...string) *object {
	var groups []ruleGroup
	for _, file := range files {
		groups = append(groups, get[[]ruleGroup](read(file, baseName)[0], "groups")...)
	}
	for _, group := range groups {
		for i, rule := range group.Rules {
			group.Rules[i].Expr = fmt.Sprintf("(%s)\nand on (job) label_replace(vector(1), \"job\", %q, \"\", \"\")", strings.TrimSpace(rule.Expr), job)
		}
	}
	o := read("monitoring/rule.yaml", name)[0]
	set(o, groups, "spec", "groups")
	return o
}
