package filter

import "github.com/zonerouter/zonerouter/internal/wire/message"

// Scratch holds the strings that an exchange builds, so that building them
// allocates nothing. They are valid until the exchange ends.
type Scratch struct{ Text []byte }

// Since returns what has been appended to Text since it had that length.
func (s *Scratch) Since(start int) string { return message.Borrow(s.Text[start:]) }

// Join returns its parts as one string.
func (s *Scratch) Join(parts ...string) string {
	start := len(s.Text)
	for _, part := range parts {
		s.Text = append(s.Text, part...)
	}
	return s.Since(start)
}

// Lower returns text with its ASCII letters in lower case.
func (s *Scratch) Lower(text string) string {
	for i := range len(text) {
		if text[i]-'A' < 26 {
			start := len(s.Text)
			s.Text = append(s.Text, text...)
			message.LowerInPlace(s.Text[start:])
			return s.Since(start)
		}
	}
	return text
}

// FieldValue makes text fit to be a header value, by writing its control bytes as %XX.
func (s *Scratch) FieldValue(text string) string {
	if !message.IsFieldValue(text) {
		const hex = "0123456789ABCDEF"
		start := len(s.Text)
		for i := range len(text) {
			if c := text[i]; message.IsFieldValue(text[i : i+1]) {
				s.Text = append(s.Text, c)
			} else {
				s.Text = append(s.Text, '%', hex[c>>4], hex[c&15])
			}
		}
		text = s.Since(start)
	}
	return message.TrimBlanks(text)
}
