package accesslog

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/internal/record"
)

// Format is a compiled HAProxy log format. It is safe for concurrent use.
type Format struct {
	items    []item
	env      *environment
	rendered atomic.Uint32 // for %rt

	needsOutgoing bool
}

// environment is what a line can say besides its record.
type environment struct {
	hostname string
	pid      int
	captures captures
	open     func(record.Section) (process, section int)
}

func newEnvironment(c *Config) *environment {
	hostname, _ := os.Hostname() // an empty one prints as "-"
	return &environment{hostname: hostname, pid: os.Getpid(), captures: newCaptures(c), open: c.Open}
}

// item is literal text, a separator, or a variable.
type item struct {
	text      string
	separator bool
	variable
	options options
}

// options are the flags in %{...}.
type options struct{ quote, hex, escape bool }

// Compile reads a format that is not part of a log, such as that of a unique ID.
// It never fails: an item that it does not know prints as "-", with a warning.
func Compile(text string) (f *Format, warnings []string) {
	f, warnings, err := compile(text, newEnvironment(&Config{}))
	if err != nil {
		warnings = append(warnings, err.Error()+"; the rest is left out")
	}
	return f, warnings
}

// compile returns, even with an error, the format up to that error.
func compile(text string, env *environment) (f *Format, warnings []string, err error) {
	p := parser{rest: text, format: &Format{env: env}}
	for p.rest != "" && err == nil {
		at := len(text) - len(p.rest)
		if err = p.next(); err != nil {
			err = fmt.Errorf("at byte %d: %w", at+1, err)
		}
	}
	return p.format, p.warnings, err
}

type parser struct {
	rest     string
	format   *Format
	defaults options
	warnings []string
}

func (p *parser) accept(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *parser) add(it item) { p.format.items = append(p.format.items, it) }

func (p *parser) literal(text string) {
	if items := p.format.items; len(items) > 0 && items[len(items)-1].text != "" {
		items[len(items)-1].text += text
		return
	}
	p.add(item{text: text})
}

func (p *parser) next() error {
	switch c := p.rest[0]; {
	case p.accept("%%"):
		p.literal("%")
	case p.accept("%"):
		return p.variable()
	case p.accept(`\ `): // as an unquoted format spells a blank
		p.add(item{separator: true})
	case c <= ' ' || c == 0x7f: // no line break gets into a line or a header
		p.rest = p.rest[1:]
		p.add(item{separator: true})
	default:
		p.literal(p.rest[:1])
		p.rest = p.rest[1:]
	}
	return nil
}

func (p *parser) variable() error {
	options := p.defaults
	if p.accept("{") {
		flags, rest, closed := strings.Cut(p.rest, "}")
		if !closed {
			return fmt.Errorf("%q is not closed", "%{")
		}
		p.rest = rest
		p.flags(flags, &options)
	}
	if p.accept("[") {
		expression, rest, closed := strings.Cut(p.rest, "]")
		if !closed {
			return fmt.Errorf("%q is not closed", "%[")
		}
		p.rest = rest
		v, err := compileExpression(expression)
		if err != nil {
			v = p.unknown("%["+expression+"]", err.Error())
		}
		p.add(item{variable: v, options: options})
		return nil
	}

	rest := strings.TrimLeftFunc(p.rest, func(c rune) bool {
		return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
	})
	name := p.rest[:len(p.rest)-len(rest)]
	p.rest = rest
	v, known := variables[name]
	switch {
	case name == "":
		return fmt.Errorf("%q names no variable; write %q for the sign itself", "%", "%%")
	case name == "o":
		p.defaults = options
		return nil
	case name == "bi" || name == "bp":
		p.format.needsOutgoing = true
	case !known:
		v = p.unknown("%"+name, "no such variable")
	}
	p.add(item{variable: v, options: options})
	return nil
}

func (p *parser) unknown(spelling, why string) variable {
	p.warnings = append(p.warnings, fmt.Sprintf("%q prints as \"-\": %s", spelling, why))
	return text(func(*record.Record) string { return "" })
}

func (p *parser) flags(list string, o *options) {
	for flag := range strings.SplitSeq(list, ",") {
		flag = strings.TrimSpace(flag)
		on := !strings.HasPrefix(flag, "-")
		switch strings.TrimLeft(flag, "+-") {
		case "Q":
			o.quote = on
		case "X":
			o.hex = on
		case "E":
			o.escape = on
		case "", "M": // M prints "-" for what is missing, as we always do
		default:
			p.warnings = append(p.warnings, fmt.Sprintf("the flag %q is ignored", flag))
		}
	}
}

// Append renders r. The result has no control byte, and no blank at either end.
func (f *Format) Append(dst []byte, r *record.Record) []byte {
	start, separated := len(dst), true
	for i := range f.items {
		it, before := &f.items[i], len(dst)
		switch {
		case it.separator:
			if !separated {
				dst = append(dst, ' ')
			}
			separated = true
			continue
		case it.render == nil:
			dst = append(dst, it.text...)
		case it.kind == kindText:
			dst = appendText(dst, it.render, view{r, f, it.options})
		default:
			dst = it.render(dst, view{r, f, it.options})
		}
		separated = separated && len(dst) == before
	}
	return append(dst[:start], bytes.Trim(dst[start:], " ")...)
}

// appendText renders a value that may hold anything, and makes it safe.
func appendText(dst []byte, render renderer, v view) []byte {
	if v.quote {
		dst = append(dst, '"')
	}
	start := len(dst)
	dst = encode(render(dst, v), start, v.escape, false)
	switch {
	case v.quote:
		return append(dst, '"')
	case len(dst) == start:
		return append(dst, '-')
	}
	return dst
}

const hexDigits = "0123456789ABCDEF"

// encode rewrites dst[start:] with #XX for the bytes that could forge a line or
// a field. In a capture those include its delimiters.
func encode(dst []byte, start int, escape, capture bool) []byte {
	unsafe := func(c byte) bool {
		return c < ' ' || c >= 0x7f || c == '"' || c == '#' || capture && (c == '{' || c == '|' || c == '}')
	}
	escaped := func(c byte) bool { return escape && (c == '\\' || c == ']') }
	end := len(dst)
	for start < end && !unsafe(dst[start]) && !escaped(dst[start]) {
		start++
	}
	for _, c := range dst[start:end] {
		switch {
		case unsafe(c):
			dst = append(dst, '#', hexDigits[c>>4], hexDigits[c&15])
		case escaped(c):
			dst = append(dst, '\\', c)
		default:
			dst = append(dst, c)
		}
	}
	return append(dst[:start], dst[end:]...)
}
