package importer

import (
	"regexp"
	"strings"
)

const onlyPrefixes = "only the start of a path can be replaced; see rewrite"

// pathRewrite is a rule that may come down to replacing the start of a path.
type pathRewrite struct {
	// from is the text that the paths that it changes start with.
	from    string
	pattern *regexp.Regexp
	// with replaces the whole path.
	with string
}

var (
	// The forms of regular expression whose effect a few samples show in full.
	prefixAndRest = regexp.MustCompile(`^\^?(/[\w/~-]*?)(?:/\?|\(/\)\?|\(/\|\$\))?\(/?\.\*\)\$?$`)
	substitution  = regexp.MustCompile(`^%\[path,regsub\(\^(/[\w/~?-]*),([\w/~.-]*)\)\]$`)
	prepending    = regexp.MustCompile(`^(/[\w/~.-]*)%\[path\]$`)
	replacement   = regexp.MustCompile(`^[\w/~.-]*\\\d$`)
)

// readRewrite returns nil for any other rule.
func readRewrite(words []string) *pathRewrite {
	var pattern, with string
	if m := substitution.FindStringSubmatch(at(words, 1)); words[0] == "set-path" && m != nil {
		pattern, with = m[1]+"(.*)", m[2]+`\1`
	} else if m := prepending.FindStringSubmatch(at(words, 1)); words[0] == "set-path" && m != nil {
		pattern, with = "/(.*)", m[1]+`/\1`
	} else if strings.HasPrefix(words[0], "replace-") {
		pattern, with = at(words, 1), at(words, 2)
	}
	m := prefixAndRest.FindStringSubmatch(pattern)
	if m == nil || !replacement.MatchString(with) {
		return nil
	}
	// Each of these forms compiles.
	return &pathRewrite{m[1], regexp.MustCompile("^" + strings.TrimPrefix(pattern, "^")), strings.Replace(with, `\`, "$", 1)}
}

// on returns the value of a route's rewrite that has the same effect on these paths.
func (r *pathRewrite) on(p paths) (value string, ok bool) {
	apply := func(path string) string { return r.pattern.ReplaceAllString(path, r.with) }
	rests := []string{""}
	if value = apply(p.text); !p.exact {
		value = strings.TrimSuffix(apply(strings.TrimSuffix(p.text, "/")+"/x"), "/x")
		rests = append(rests, "x", "x/y")
		if !strings.HasSuffix(p.text, "/") {
			rests = append(rests, "/", "/x/y")
		}
	}
	if !strings.HasPrefix(value, "/") {
		value = "/" + value
	}
	for _, rest := range rests {
		got := (p.text + rest)[len(strings.TrimRight(p.text, "/")):]
		if strings.HasSuffix(value, "/") {
			got = strings.TrimPrefix(got, "/")
		}
		// What does not start with one slash is no path that anybody meant.
		if want := apply(p.text + rest); want != value+got && strings.HasPrefix(want, "/") && !strings.HasPrefix(want, "//") {
			return "", false
		}
	}
	return value, true
}
