package message

import "strings"

// Field is one header line. Name is a token in lower case. Value has no
// NUL, CR or LF, and no blank at either end.
type Field struct{ Name, Value string }

// Fields are header lines in their order on the wire. Methods take names in
// lower case.
type Fields []Field

// maxKeptFields stops one head of very many lines from enlarging a pool for good.
const maxKeptFields = 256

// Emptied returns no lines, in f's memory if that is worth using again.
func (f Fields) Emptied() Fields {
	if cap(f) > maxKeptFields {
		return nil
	}
	return f[:0]
}

// Has reports whether a line has this name.
func (f Fields) Has(name string) bool {
	_, found := f.Last(name)
	return found
}

// Last returns the value of the last line with this name.
func (f Fields) Last(name string) (value string, found bool) {
	for i := len(f) - 1; i >= 0; i-- {
		if f[i].Name == name {
			return f[i].Value, true
		}
	}
	return "", false
}

// Add appends a line.
func (f *Fields) Add(name, value string) { *f = append(*f, Field{name, value}) }

// Delete removes every line with this name.
func (f *Fields) Delete(name string) {
	f.DeleteFunc(func(line Field) bool { return line.Name == name })
}

// DeleteFunc removes the lines for which drop holds.
func (f *Fields) DeleteFunc(drop func(Field) bool) {
	lines, kept := *f, 0
	for i := range lines {
		if drop(lines[i]) {
			continue
		}
		if kept != i {
			lines[kept] = lines[i]
		}
		kept++
	}
	*f = lines[:kept]
}

// Set replaces every line with this name by one at the end.
func (f *Fields) Set(name, value string) {
	f.Delete(name)
	f.Add(name, value)
}

// NeverIndexed names a line that is no header. Where there is one it comes first,
// and lists the fields that arrived as never-indexed literals, which the next hop
// must get in the same form (RFC 7541, 7.1.3). No peer or policy can spell it.
const NeverIndexed = ":never-indexed"

// everyField stands for a list of never-indexed names that is too long to search
// once for each field.
const everyField = ":all"

// NeverIndexedLine returns the [NeverIndexed] line for these names.
func NeverIndexedLine(names []string) Field {
	const maxNames, maxBytes = 16, 512
	list := strings.Join(names, ",")
	if len(names) > maxNames || len(list) > maxBytes {
		list = everyField
	}
	return Field{NeverIndexed, list}
}

// IsNeverIndexed reports whether the list of a [NeverIndexed] line covers a name.
func IsNeverIndexed(list, name string) bool { return list == everyField || HasElement(list, name) }

// CutNeverIndexed returns the list of the [NeverIndexed] line, and the other lines.
func (f Fields) CutNeverIndexed() (list string, rest Fields) {
	if len(f) > 0 && f[0].Name == NeverIndexed {
		return f[0].Value, f[1:]
	}
	return "", f
}

// IsHopByHop reports whether a codec, and no policy, owns this header: those
// that frame a message or manage a connection (RFC 9110, 7.6.1), and [NeverIndexed].
func IsHopByHop(name string) bool {
	switch name {
	case "connection", "content-length", "transfer-encoding", "te",
		"keep-alive", "proxy-connection", "upgrade", "http2-settings", NeverIndexed:
		return true
	}
	return false
}

// NextElement splits the first element, trimmed, off a comma-separated list.
func NextElement(list string) (element, rest string) {
	element, rest, _ = strings.Cut(list, ",")
	return TrimBlanks(element), rest
}

// EqualFold compares text with a keyword in any case. Unlike strings.EqualFold,
// it does not take the Kelvin sign for a k, which no other hop would.
func EqualFold(text, keyword string) bool {
	return len(text) == len(keyword) && strings.EqualFold(text, keyword)
}

// Lower is strings.ToLower for ASCII letters only, for the reason in [EqualFold].
func Lower(text string) string {
	for i := range len(text) {
		if text[i]-'A' < 26 {
			lower := []byte(text)
			LowerInPlace(lower[i:])
			return Borrow(lower)
		}
	}
	return text
}

// LowerInPlace is [Lower] for bytes.
func LowerInPlace(text []byte) {
	for i, c := range text {
		if c-'A' < 26 {
			text[i] = c + 'a' - 'A'
		}
	}
}

// HasElement reports whether a comma-separated list holds want, in any case.
func HasElement(list, want string) bool {
	for list != "" {
		var element string
		if element, list = NextElement(list); EqualFold(element, want) {
			return true
		}
	}
	return false
}

// TrimBlanks removes spaces and tabs from both ends.
func TrimBlanks(s string) string {
	for s != "" && IsBlank(s[0]) {
		s = s[1:]
	}
	for s != "" && IsBlank(s[len(s)-1]) {
		s = s[:len(s)-1]
	}
	return s
}
