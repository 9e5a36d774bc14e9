package importer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize limits a configuration, and each file of patterns that it names.
const MaxSize = 4 << 20

// line is one directive. It has at least one word.
type line struct {
	number int
	words  []string
}

// word returns an empty text past the end.
func (l line) word(i int) string { return at(l.words, i) }

func at(words []string, i int) string {
	if i < len(words) {
		return words[i]
	}
	return ""
}

var beforeSecret = regexp.MustCompile(`(?i)^(stats auth|(?:pre)?setenv \S+|.*?(?:password|authorization|secret|token|api-?key|cookie-key)\S*) .*`)

// String returns the line for a report, without what may be a secret.
func (l line) String() string {
	text := beforeSecret.ReplaceAllString(strings.Join(l.words, " "), "$1 ...")
	if short := fmt.Sprintf("%.120s", text); short != text {
		return short + "..."
	}
	return text
}

// decode returns the lines of a file, however it was saved.
func decode(data []byte) ([]string, error) {
	text, _, err := transform.String(encoding.BOMOverride(encoding.UTF8.NewDecoder()), string(data))
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n"), err
}

func splitLines(data []byte, env func(string) (string, bool)) (lines []line, err error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", MaxSize>>20)
	}
	texts, err := decode(data)
	for i, text := range texts {
		words, err := splitWords(text, env)
		if err != nil {
			return nil, &Error{i + 1, err.Error()}
		}
		if len(words) > 0 {
			lines = append(lines, line{i + 1, words})
		}
	}
	return lines, err
}

var (
	variable = regexp.MustCompile(`^\$(?:([A-Za-z_]\w*)|\{([A-Za-z_.]\w*)(-[^}]*)?\})`)
	escapes  = map[rune]string{' ': " ", '#': "#", '\\': `\`, '\'': "'", '"': `"`, 'n': "\n", 'r': "\r", 't': "\t"}
)

// splitWords follows HAProxy's manual, section 2.2. Variables count in double
// quotes, and in the addresses of bind and server.
func splitWords(text string, env func(string) (string, bool)) (words []string, err error) {
	var word strings.Builder
	var quote rune
	var inWord bool
	end := func() {
		if inWord {
			words = append(words, word.String())
		}
		word.Reset()
		inWord = false
	}
	next := 0
	for i, r := range text {
		rest := text[i:]
		isAddress := len(words) == 1 && words[0] == "bind" || len(words) == 2 && words[0] == "server"
		switch {
		case i < next:
			continue
		case r == 0:
			return nil, errors.New("it holds a NUL byte; save the file as UTF-8")
		case r == quote:
			quote = 0
		case quote == '\'':
			word.WriteRune(r)
		case r == '\\' && len(rest) > 1 && escapes[rune(rest[1])] != "":
			word.WriteString(escapes[rune(rest[1])])
			next = i + 2
		case quote == '"' && strings.HasPrefix(rest, `\$`):
			word.WriteByte('$')
			next = i + 2
		case strings.HasPrefix(rest, `\x`):
			b, err := strconv.ParseUint(rest[2:min(4, len(rest))], 16, 7)
			if err != nil {
				return nil, errors.New(`expected two hexadecimal digits below 80 after \x`)
			}
			word.WriteByte(byte(b))
			next = i + 4
		case r == '$' && (quote == '"' || isAddress) && variable.MatchString(rest):
			m := variable.FindStringSubmatch(rest)
			name := cmp.Or(m[1], m[2])
			value, found := env(name)
			if !found && m[3] == "" {
				return nil, fmt.Errorf("the variable %s is not set; give it the value that HAProxy gets", name)
			} else if !found {
				value = m[3][1:]
			}
			word.WriteString(value)
			next = i + len(m[0])
		case quote != 0:
			word.WriteRune(r)
		case r == '"' || r == '\'':
			quote = r
		case r == '#':
			end()
			return words, nil
		case unicode.IsSpace(r) || r == '\ufeff':
			end()
			continue
		case strings.ContainsRune("“”‘’", r):
			return nil, fmt.Errorf("%c is a typographic quote; write a straight one", r)
		default:
			word.WriteRune(r)
		}
		inWord = true
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed")
	}
	end()
	return words, nil
}
