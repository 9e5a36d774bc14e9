package grammar

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter/rewrite"
)

// maxRewriteCopies bounds how often a target may repeat the request's path,
// and so how much a rewrite can enlarge a request.
const maxRewriteCopies = 8

// Rewrite compiles the rewrite-target of a route whose spec.path is routePath.
//
// The stock router's escapes come from two readers, one after the other:
// HAProxy's configuration file, and then its regular expression replacement.
// Applications depend on the result, so the same two passes are made here.
func Rewrite(target, routePath string) (*rewrite.Prefix, error) {
	if !strings.HasPrefix(target, "/") || strings.Contains(target, "\n") {
		return nil, errors.New("expected one line that starts with /")
	}
	parts := expandReplacement(unquoteTarget(target), routePath)
	if len(parts) > maxRewriteCopies+1 {
		return nil, fmt.Errorf("expected at most %d references to the request's path", maxRewriteCopies)
	}
	return &rewrite.Prefix{Path: routePath, Parts: parts, TrimSlash: target == "/"}, nil
}

// unquoteTarget is the first pass. It returns a replacement text, in which \1
// stands for the rest of the path.
func unquoteTarget(s string) string {
	var out strings.Builder
	for i := 0; i < len(s); i++ {
		switch c := s[i]; c {
		case '#':
			return out.String()
		case '"', '\'':
		case '%':
			run := len(s[i:]) - len(strings.TrimLeft(s[i:], "%"))
			i += run - 1
			if run%2 == 0 {
				run /= 2
			}
			out.WriteString(strings.Repeat("%", run))
		case '\\':
			if i+1 < len(s) && strings.IndexByte(`#"'\`, s[i+1]) >= 0 {
				i++
				out.WriteByte(s[i])
			}
		default:
			out.WriteByte(c)
		}
	}
	return out.String() + `\1`
}

// expandReplacement is the second pass. It returns the literal pieces between
// which the rest of the path goes.
func expandReplacement(s, routePath string) (parts []string) {
	var part []byte
	for i := 0; i < len(s); i++ {
		if s[i] != '\\' {
			part = appendPathByte(part, s[i])
			continue
		}
		if i++; i == len(s) {
			break
		}
		switch c := s[i]; {
		case c == '0' || c == '1':
			if c == '0' && len(parts) <= maxRewriteCopies { // the whole path
				for j := range len(routePath) {
					part = appendPathByte(part, routePath[j])
				}
			}
			parts, part = append(parts, string(part)), part[:0]
		case '2' <= c && c <= '9': // a group that does not exist
		case c == 'x' && i+2 < len(s):
			if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
			}
			part = appendPathByte(part, c)
		default:
			part = appendPathByte(part, c)
		}
	}
	return append(parts, string(part))
}

// appendPathByte percent-encodes what would break a request line.
func appendPathByte(path []byte, c byte) []byte {
	if c <= ' ' || c == 0x7f {
		return fmt.Appendf(path, "%%%02X", c)
	}
	return append(path, c)
}
