// Package spelling finds the ways in which servers read a request's path.
//
// Routing goes by raw bytes, but a pod may decode, clean or fold the path before
// it looks at it. Servers differ in which of those steps they take, so every
// selection of them, in the order that servers use, is a reading.
package spelling

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// MaxTotal limits the bytes of all readings of one path.
const MaxTotal = 64 << 10

// A step returns its argument where it has nothing to do.
var steps = []func(string) string{
	cutAt("#"), slashes, withoutAuthority, withoutParameters,
	func(p string) string { return decode(p, false) }, decodeAll, decodeAll, // some decode twice
	cutAt("\x00?#"), slashes, withoutParameters, withoutWindowsEndings, mergeSlashes, resolveDots,
}

// Plain reports whether a path has no other reading, except in another case.
func Plain(path string) bool {
	for i := range len(path) {
		switch c := path[i]; c {
		case '%', '\\', ';', '#':
			return false
		case '/':
			if i > 0 && (path[i-1] == '/' || path[i-1] == '.') {
				return false
			}
		}
	}
	return !strings.HasSuffix(path, ".")
}

// Readings returns path and its other readings, or false if they exceed [MaxTotal].
func Readings(path string) ([]string, bool) {
	all, total := []string{path}, len(path)
	for _, step := range steps {
		for _, known := range all {
			if next := step(known); !slices.Contains(all, next) {
				if all, total = append(all, next), total+len(next); total > MaxTotal {
					return nil, false
				}
			}
		}
	}
	return all, true
}

// Clean returns the reading that most servers make.
func Clean(path string) string { return resolveDots(mergeSlashes(decodeAll(path))) }

// Fold returns a path as servers see it that ignore case.
func Fold(path string) string { return strings.ToLower(path) }

func cutAt(ends string) func(string) string {
	return func(p string) string {
		if i := strings.IndexAny(p, ends); i >= 0 {
			return p[:i]
		}
		return p
	}
}

func slashes(p string) string { return strings.ReplaceAll(p, `\`, "/") }

// withoutAuthority is what a URL parser makes of //host/path.
func withoutAuthority(p string) string {
	if !strings.HasPrefix(p, "//") {
		return p
	}
	_, rest, _ := strings.Cut(strings.TrimLeft(p, "/"), "/")
	return "/" + rest
}

func eachSegment(p string, edit func(string) string) string {
	segments := strings.Split(p, "/")
	for i := range segments {
		segments[i] = edit(segments[i])
	}
	return strings.Join(segments, "/")
}

// withoutParameters is what servlet containers do.
func withoutParameters(p string) string { return eachSegment(p, cutAt(";")) }

// withoutWindowsEndings drops the dots and blanks that Windows ignores at the end of a name.
func withoutWindowsEndings(p string) string {
	return eachSegment(p, func(s string) string { return cmp.Or(strings.TrimRight(s, ". "), strings.TrimRight(s, " ")) })
}

func decodeAll(p string) string { return decode(p, true) }

// decode leaves a malformed escape as it is.
func decode(p string, slashToo bool) string {
	out := make([]byte, 0, len(p))
	for i := 0; i < len(p); i++ {
		c := p[i]
		if c == '%' && i+2 < len(p) {
			if b, err := strconv.ParseUint(p[i+1:i+3], 16, 8); err == nil && (slashToo || b != '/') {
				c, i = byte(b), i+2
			}
		}
		out = append(out, c)
	}
	return string(out)
}

func mergeSlashes(p string) string {
	for strings.Contains(p, "//") {
		p = strings.ReplaceAll(p, "//", "/")
	}
	return p
}

// resolveDots removes . and .. and keeps empty segments (RFC 3986, 5.2.4).
func resolveDots(p string) string {
	segments := strings.Split(p, "/")
	kept := segments[:1]
	for i, s := range segments[1:] {
		if s == ".." && len(kept) > 1 {
			kept = kept[:len(kept)-1]
		}
		if s != "." && s != ".." {
			kept = append(kept, s)
		} else if i == len(segments)-2 {
			kept = append(kept, "")
		}
	}
	return strings.Join(kept, "/")
}
