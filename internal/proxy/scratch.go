package proxy

import "github.com/zonerouter/zonerouter/internal/wire/message"

// scratch holds the strings that an exchange builds, so that building them
// allocates nothing. They are valid until the exchange ends.
type scratch struct{ text []byte }

// since returns what has been appended to text since it had that length.
func (s *scratch) since(start int) string { return message.Borrow(s.text[start:]) }

func (s *scratch) join(parts ...string) string {
	start := len(s.text)
	for _, part := range parts {
		s.text = append(s.text, part...)
	}
	return s.since(start)
}

// lower returns text with its ASCII letters in lower case.
func (s *scratch) lower(text string) string {
	for i := range len(text) {
		if text[i]-'A' < 26 {
			start := len(s.text)
			s.text = append(s.text, text...)
			message.LowerInPlace(s.text[start:])
			return s.since(start)
		}
	}
	return text
}

// fieldValue makes text fit to be a header value, by writing its control bytes as %XX.
func (s *scratch) fieldValue(text string) string {
	if !message.IsFieldValue(text) {
		const hex = "0123456789ABCDEF"
		start := len(s.text)
		for i := range len(text) {
			if c := text[i]; message.IsFieldValue(text[i : i+1]) {
				s.text = append(s.text, c)
			} else {
				s.text = append(s.text, '%', hex[c>>4], hex[c&15])
			}
		}
		text = s.since(start)
	}
	return message.TrimBlanks(text)
}
