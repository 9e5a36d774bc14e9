package message

import "strings"

// tokenLower maps each byte of a token (RFC 9110, 5.6.2) to its lower case,
// and every other byte to zero.
var tokenLower = func() (table [256]byte) {
	for _, c := range []byte("!#$%&'*+-.^_`|~0123456789") {
		table[c] = c
	}
	for c := byte('a'); c <= 'z'; c++ {
		table[c], table[c-'a'+'A'] = c, c
	}
	return table
}()

// hostByte holds the bytes of an authority without user information
// (RFC 3986, 3.2.2 and 3.2.3), less the separators of the Forwarded header,
// into which a host goes unquoted.
var hostByte = func() (table [256]bool) {
	for _, c := range []byte("-._~!$&'()*+%:[]0123456789") {
		table[c] = true
	}
	for c := 'a'; c <= 'z'; c++ {
		table[c], table[c-'a'+'A'] = true, true
	}
	return table
}()

// LowerToken returns c in lower case, or zero if no token may hold it.
func LowerToken(c byte) byte { return tokenLower[c] }

// IsToken reports whether s can be a method or a header name.
func IsToken(s string) bool {
	for i := range len(s) {
		if tokenLower[s[i]] == 0 {
			return false
		}
	}
	return s != ""
}

// IsFieldValue reports whether s has no control byte but tab, as is required of
// a value that the router makes up.
func IsFieldValue(s string) bool {
	for i := range len(s) {
		if c := s[i]; c < ' ' && c != '\t' || c == 0x7f {
			return false
		}
	}
	return true
}

// IsRelayable reports whether s, a value from a peer, may be passed on. Only NUL,
// CR and LF could end a line or a string early in the next hop (RFC 9110, 5.5).
func IsRelayable(s string) bool {
	for i := range len(s) {
		if c := s[i]; c <= '\r' && (c == 0 || c == '\r' || c == '\n') {
			return false
		}
	}
	return true
}

// IsBlank reports whether c is a space or a tab.
func IsBlank(c byte) bool { return c == ' ' || c == '\t' }

// IsHost reports whether s can be a Host header. The empty string can.
func IsHost(s string) bool {
	for i := range len(s) {
		if !hostByte[s[i]] {
			return false
		}
	}
	return true
}

// DefaultPort returns ":80" or ":443", or "" for a scheme that is not HTTP's.
func DefaultPort(scheme string) string {
	switch Lower(scheme) {
	case "http", "ws":
		return ":80"
	case "https", "wss":
		return ":443"
	}
	return ""
}

// TrimDefaultPort normalizes the authority of a URI (RFC 3986, 6.2.3). The stock
// router does so too, and pods compare the Host that they get with their own name.
func TrimDefaultPort(scheme, authority string) string {
	if authority == "" || authority[len(authority)-1]-'0' > 9 {
		return authority
	}
	return strings.TrimSuffix(authority, DefaultPort(scheme))
}

// IsTarget reports whether s can be a request target. Like the stock router,
// it lets unescaped punctuation and broken escapes pass, but no fragment.
func IsTarget(s string) bool {
	for i := range len(s) {
		if c := s[i]; c <= ' ' || c == 0x7f || c == '#' {
			return false
		}
	}
	return s != ""
}

// ParseLength reads a Content-Length: digits only, and at most 18 that count.
func ParseLength(s string) (n int64, ok bool) {
	for len(s) > 18 && s[0] == '0' {
		s = s[1:]
	}
	if s == "" || len(s) > 18 {
		return 0, false
	}
	for i := range len(s) {
		digit := s[i] - '0'
		if digit > 9 {
			return 0, false
		}
		n = n*10 + int64(digit)
	}
	return n, true
}

// MergeLength reads a Content-Length line, given the length that earlier ones
// declared, or [UnknownLength]. It accepts repeats of one value (RFC 9110, 8.6).
func MergeLength(length int64, list string) (merged int64, ok bool) {
	for more := true; more; {
		var element string
		element, list, more = strings.Cut(list, ",")
		n, ok := ParseLength(TrimBlanks(element))
		if !ok || length >= 0 && n != length {
			return UnknownLength, false
		}
		length = n
	}
	return length, true
}
