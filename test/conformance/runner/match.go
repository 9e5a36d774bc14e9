//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func mismatch(what string, expected, got any) error {
	return fmt.Errorf("%s: expected %v, got %v", what, expected, got)
}

// differences gathers the ways in which an observation misses its expectation.
type differences []error

func (d *differences) add(err error) { *d = append(*d, err) }
func (d differences) err() error     { return errors.Join(d...) }

func matches(want, got string) bool {
	if pattern, ok := strings.CutPrefix(want, "~"); ok {
		return regexp.MustCompile(pattern).MatchString(got)
	}
	return want == got
}

func quote(text string) string { return strconv.Quote(clip(text)) }

// text compares if there is an expectation.
func (d *differences) text(what string, want Text, got string) {
	if want != "" {
		d.optional(what, &want, got)
	}
}

// optional is like text, but can also expect emptiness.
func (d *differences) optional(what string, want *Text, got string) {
	if want != nil && !matches(string(*want), got) {
		d.add(mismatch(what, quote(string(*want)), quote(got)))
	}
}

// within takes N, MIN..MAX or MIN..
func within(want Text, got float64) bool {
	low, high, isRange := strings.Cut(string(want), "..")
	if !isRange {
		high = low
	}
	return must(strconv.ParseFloat(low, 64)) <= got && got <= must(strconv.ParseFloat(cmp.Or(high, "Inf"), 64))
}

func (d *differences) number(what string, want Text, got float64) {
	if want != "" && !within(want, got) {
		d.add(mismatch(what, want, got))
	}
}

func (d *differences) fields(what string, want map[string]any, got fields) {
	for _, name := range slices.Sorted(maps.Keys(want)) {
		values, actual := got.values(name), quote(got.get(name))
		if values == nil {
			actual = "none"
		}
		switch expected := want[name].(type) {
		case nil:
			if values != nil {
				d.add(mismatch(what+" "+name, "none", actual))
			}
		case []any:
			if !slices.EqualFunc(convert[[]string](expected), values, matches) {
				d.add(mismatch(what+" "+name, fmt.Sprintf("%q", expected), fmt.Sprintf("%q", values)))
			}
		default:
			if text := string(convert[Text](expected)); values == nil || !matches(text, got.get(name)) {
				d.add(mismatch(what+" "+name, quote(text), actual))
			}
		}
	}
}

func (d *differences) spelled(what string, want []string, got fields) {
	for _, name := range want {
		actual := "none"
		if i := slices.IndexFunc(got, func(f field) bool { return strings.EqualFold(f.name, name) }); i >= 0 {
			actual = got[i].name
		}
		d.text(what, Text(name), actual)
	}
}

// cookie looks for a Set-Cookie with this name=value and exactly these attributes.
func (d *differences) cookie(want string, got []string) {
	split := func(line string) (pair string, attributes []string) {
		parts := strings.Split(line, ";")
		for _, part := range parts[1:] {
			attributes = append(attributes, strings.ToLower(strings.TrimSpace(part)))
		}
		slices.Sort(attributes)
		return parts[0], attributes
	}
	wantPair, wantAttributes := split(want)
	found := slices.ContainsFunc(got, func(line string) bool {
		pair, attributes := split(line)
		return matches(wantPair, pair) && slices.Equal(wantAttributes, attributes)
	})
	if !found {
		d.add(mismatch("Set-Cookie", quote(want), fmt.Sprintf("%q", got)))
	}
}

// metric looks for a sample that has at least the given labels, and a value in range.
func (d *differences) metric(want, page string) {
	series, bounds, _ := strings.Cut(want, " ")
	name, labels, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
	got := "no such series"
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") {
			continue
		}
		lacks := func(label string) bool {
			return label != "" && !strings.Contains(line, "{"+label) && !strings.Contains(line, ","+label)
		}
		if slices.ContainsFunc(strings.Split(labels, ","), lacks) {
			continue
		}
		got = strings.TrimSpace(line[strings.LastIndex(line, " "):])
		if value, err := strconv.ParseFloat(got, 64); bounds == "" || (err == nil && within(Text(bounds), value)) {
			return
		}
	}
	d.add(mismatch(series, cmp.Or(bounds, "a sample"), got))
}

// compareTally also fails on a label that was not expected at all.
func compareTally(want map[string]Text, got map[string]int) error {
	for _, label := range slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got))) {
		if !within(cmp.Or(want[label], "0"), float64(got[label])) {
			return mismatch("tally", want, got)
		}
	}
	return nil
}
