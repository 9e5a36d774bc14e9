package settings

import (
	"encoding/csv"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/zonerouter/zonerouter/internal/filter/headers"
	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/table"
)

// shape is how a value is written in the config file.
type shape uint8

const (
	textShape shape = iota
	booleanShape
	numberShape // or a word such as off
	listShape
)

// kind ties a row to its field, and says how its text is read.
type kind struct {
	shape shape
	// set parses the text, or one item of a list, into the field. Its error
	// says what is expected.
	set func(text string) error
	// fromVariable, if set, turns a variable's text into that of a flag, or into
	// the items of a list.
	fromVariable func(text string) []string

	placeholder, shorthand string
	// choices are the words that are allowed, besides any number.
	choices []string
	// A path in the config file is relative to that file. A secret is never
	// printed. A bad value in a lenient variable means the default.
	isPath, isSecret, isLenient bool
	// bareUnit is that of a bare number, which only the stock router's variables and flags may have.
	bareUnit string
}

func (k kind) short(letter string) kind { k.shorthand = letter; return k }
func (k kind) secret() kind             { k.isSecret = true; return k }

func (k kind) bareIn(unit string) kind { k.bareUnit = unit; return k }

// among limits a kind to the given words.
func (k kind) among(choices ...string) kind {
	set := k.set
	k.choices, k.placeholder = choices, strings.Join(choices, "|")
	k.set = func(text string) error {
		if !slices.Contains(choices, text) {
			return fmt.Errorf("expected one of %s%s", strings.Join(choices, ", "), nearmiss.Hint(text, choices))
		}
		return set(text)
	}
	return k
}

// items splits a flag's or a variable's text.
func (k kind) items(text string) []string {
	if k.shape != listShape || k.isPath {
		return []string{text}
	}
	items := strings.Split(text, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

func parsed[T any](field *T, placeholder string, parse func(string) (T, error)) kind {
	return kind{placeholder: placeholder, set: func(text string) (err error) {
		*field, err = parse(text)
		return err
	}}
}

func list[T any](field *[]T, placeholder string, parse func(string) (T, error)) kind {
	return kind{shape: listShape, placeholder: placeholder + ",...", set: func(text string) error {
		item, err := parse(text)
		*field = append(*field, item)
		return err
	}}
}

func number[T any](field *T, placeholder string, parse func(string) (T, error)) kind {
	k := parsed(field, placeholder, parse)
	k.shape = numberShape
	return k
}

func verbatim(text string) (string, error) { return text, nil }

func text(field *string, placeholder string) kind    { return parsed(field, placeholder, verbatim) }
func words(field *[]string, placeholder string) kind { return list(field, placeholder, verbatim) }
func choice(field *string, choices ...string) kind   { return text(field, "").among(choices...) }

func path(field *string) kind {
	k := text(field, "PATH")
	k.isPath = true
	return k
}

func paths(field *[]string) kind {
	k := words(field, "")
	k.placeholder, k.isPath, k.fromVariable = "PATH", true, filepath.SplitList
	return k
}

func boolean(field *bool) kind { return truth(field, true) }
func negated(field *bool) kind { return truth(field, false) }

func truth(field *bool, meaning bool) kind {
	return kind{shape: booleanShape, set: func(text string) error {
		value, err := grammar.Bool(text)
		*field = value == meaning
		return err
	}}
}

// onlyTrue is a boolean whose variable the stock router compares with "true".
func onlyTrue(field *bool) kind {
	k := boolean(field)
	k.fromVariable = func(text string) []string { return []string{strconv.FormatBool(text == "true")} }
	return k
}

func integer(field *int, placeholder string, least, most int) kind {
	return number(field, placeholder, grammar.Between(least, most))
}

// orWord lets word stand for value.
func orWord(word string, value int, parse func(string) (int, error)) func(string) (int, error) {
	return func(text string) (int, error) {
		if text == word {
			return value, nil
		}
		n, err := parse(text)
		if err != nil {
			return 0, fmt.Errorf("%w, or %s", err, word)
		}
		return n, nil
	}
}

func port(field *int, least int) kind {
	k := number(field, "PORT", orWord("off", Off, grammar.Between(least, 65535)))
	k.choices = []string{"off"}
	return k
}

// connectionLimit takes any variable that is not a number for auto, as the
// stock router does.
func connectionLimit(field *int) kind {
	k := number(field, "N", orWord("auto", Auto, grammar.Between(1, 1<<30)))
	k.fromVariable = func(text string) []string {
		if _, err := strconv.Atoi(text); err != nil {
			text = "auto"
		}
		return []string{text}
	}
	return k
}

func fraction(field *float64, placeholder string, least, most float64) kind {
	return number(field, placeholder, func(text string) (float64, error) {
		if f, err := strconv.ParseFloat(text, 64); err == nil && f >= least && f <= most {
			return f, nil
		}
		return 0, fmt.Errorf("expected a number from %g to %g", least, most)
	})
}

func timeout(field *time.Duration) kind {
	k := parsed(field, "TIME", grammar.Time).bareIn("ms")
	k.isLenient = true
	return k
}

func algorithm(field **table.Algorithm) kind {
	return parsed(field, "", grammar.Optional(grammar.Algorithm)).among("random", "roundrobin", "leastconn", "source")
}

func actions(field *[]headers.Action, side grammar.Direction) kind {
	return kind{shape: listShape, placeholder: "ACTION,...", set: func(text string) error {
		more, err := grammar.RouterActions(text, side)
		*field = append(*field, more...)
		return err
	}}
}

// logFormat is text that the ingress operator passes in Go's quotes.
func logFormat(field *string) kind {
	k := text(field, "FORMAT")
	k.fromVariable = func(text string) []string {
		if bare, err := strconv.Unquote(text); err == nil && text[0] == '"' {
			text = bare
		}
		return []string{text}
	}
	return k
}

// mediaTypes are, in the variable, separated by blanks and perhaps quoted.
func mediaTypes(field *[]string) kind {
	k := words(field, "TYPE")
	k.fromVariable = func(text string) []string {
		r := csv.NewReader(strings.NewReader(text))
		r.Comma, r.LazyQuotes = ' ', true
		items, _ := r.Read() // With lazy quotes, only empty text fails.
		return items
	}
	return k
}

func parseAddr(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return addr, errors.New("expected an IP address without a port, such as 127.0.0.1 or ::1")
	}
	return addr.Unmap(), nil
}

func parsePrefix(text string) (netip.Prefix, error) {
	if list, skipped := grammar.Allowlist(text); list != nil && len(list.Prefixes) == 1 && len(skipped) == 0 {
		return list.Prefixes[0].Masked(), nil
	}
	return netip.Prefix{}, errors.New("expected an address or a range, such as 10.0.0.0/8")
}

var parseHostPort = grammar.Text("host:port, such as 127.0.0.1:1936", func(text string) bool {
	_, port, err := net.SplitHostPort(text)
	_, bad := grammar.Between(0, 65535)(port)
	return err == nil && bad == nil
})

var parseHostname = grammar.Text("a DNS name in lower case, and not an IP address", func(text string) bool {
	return isSubdomain(text) && net.ParseIP(text) == nil
})

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("expected a duration with its unit, such as 45s or 1m30s")
	}
	return d, nil
}

func parseInterval(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d < time.Second {
		return 0, errors.New("expected 1s or more")
	}
	return d, err
}

func parseDelay(text string) (time.Duration, error) {
	if text == "auto" {
		return Auto, nil
	}
	return parseDuration(text)
}

func parseSeconds(text string) (time.Duration, error) {
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	return parseDuration(text)
}

var parseHeaderName = grammar.Text("a header name", httpguts.ValidHeaderFieldName)

func parseHeaderCapture(text string) (Capture, error) {
	c, err := parseCookieCapture(text)
	if err != nil || strings.HasSuffix(c.Name, "=") {
		return c, errors.New("expected a header name and a length up to 65535, such as Host:64")
	}
	return c, nil
}

func parseCookieCapture(text string) (Capture, error) {
	name, length, _ := strings.Cut(text, ":")
	n, err := grammar.Between(1, 65535)(length)
	if err != nil || !httpguts.ValidHeaderFieldName(strings.TrimSuffix(name, "=")) {
		return Capture{}, errors.New("expected the start of a cookie and a length up to 65535, such as session=:64")
	}
	return Capture{name, n}, nil
}
