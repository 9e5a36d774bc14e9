// Package grammar parses the small languages that annotations, header actions
// and the router's settings share, into the forms of package table.
//
// Every parser takes the whole value, untrimmed, as the stock router does. An
// error says what was expected; the caller adds the name and the value.
package grammar

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter/forwarded"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// MaxTime is the longest time that the stock router can be given.
const MaxTime = (1<<31 - 1) * time.Millisecond

var timeUnits = map[string]time.Duration{
	"":   time.Millisecond,
	"us": time.Microsecond,
	"ms": time.Millisecond,
	"s":  time.Second,
	"m":  time.Minute,
	"h":  time.Hour,
	"d":  24 * time.Hour,
}

// Time parses a positive whole number with at most one unit. A bare number
// counts milliseconds, and a time beyond [MaxTime] is cut down to it.
func Time(s string) (time.Duration, error) {
	suffix := strings.TrimLeft(s, "0123456789")
	digits := s[:len(s)-len(suffix)]
	unit, ok := timeUnits[suffix]
	if !ok || digits == "" || digits[0] == '0' {
		return 0, errors.New("expected a positive whole number with one unit of us, ms, s, m, h or d, such as 90s")
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n > int64(MaxTime/unit) {
		return MaxTime, nil
	}
	// HAProxy counts in milliseconds, and rounds up.
	return (time.Duration(n)*unit + time.Millisecond - 1).Truncate(time.Millisecond), nil
}

// oneOf returns the constant that s names, given the names in the order of
// their constants.
func oneOf[T ~uint8](s string, names ...string) (T, error) {
	if i := slices.Index(names, s); i >= 0 {
		return T(i), nil
	}
	last := len(names) - 1
	return 0, errors.New("expected " + strings.Join(names[:last], ", ") + " or " + names[last])
}

// Algorithm parses the name of a balancing algorithm.
func Algorithm(s string) (table.Algorithm, error) {
	return oneOf[table.Algorithm](s, "random", "roundrobin", "leastconn", "source")
}

// Forwarded parses a policy for the forwarded headers.
func Forwarded(s string) (forwarded.Mode, error) {
	return oneOf[forwarded.Mode](s, "append", "replace", "if-none", "never")
}

// ZonePolicy parses the name of a zone policy.
func ZonePolicy(s string) (table.ZonePolicy, error) {
	return oneOf[table.ZonePolicy](s, "balanced", "local", "off")
}

// SameSite checks the value of a cookie's SameSite attribute.
var SameSite = Text("Lax, Strict or None", func(s string) bool { return s == "Lax" || s == "Strict" || s == "None" })

// Text returns a parser that takes a text as it is, if it is valid.
func Text(expected string, valid func(string) bool) func(string) (string, error) {
	return func(s string) (string, error) {
		if !valid(s) {
			return "", errors.New("expected " + expected)
		}
		return s, nil
	}
}

// CookieName checks the name of a sticky cookie.
var CookieName = Text("only letters, digits, _ and -", regexp.MustCompile(`^[a-zA-Z0-9_-]+$`).MatchString)

const (
	hstsFlag      = `(?:includeSubDomains|preload)`
	hstsSeparator = `[ \t]*;[ \t]*`
	hstsMaxAge    = `max-age[ \t]*=[ \t]*(?:\d+|"\d+")`
)

// HSTS checks a value for Strict-Transport-Security (RFC 6797, 6.1).
var HSTS = Text("max-age=SECONDS, with includeSubDomains or preload joined by semicolons",
	regexp.MustCompile(`(?i)^(?:`+hstsFlag+hstsSeparator+`)*`+hstsMaxAge+`(?:`+hstsSeparator+hstsFlag+`)*$`).MatchString)

// ProbePath checks the target of an HTTP health check. What passes can name
// no other host and cannot end the request line.
var ProbePath = Text("a path of at most 1024 bytes that starts with / and has no blank, # or control character", func(s string) bool {
	return strings.HasPrefix(s, "/") && len(s) <= 1024 && message.IsTarget(s)
})

// Bool parses a boolean as [strconv.ParseBool] does.
func Bool(s string) (bool, error) {
	b, err := strconv.ParseBool(s)
	if err != nil {
		return false, errors.New("expected true or false")
	}
	return b, nil
}

// TimeWithUnit is [Time] where few would mean 30 as milliseconds.
func TimeWithUnit(s string) (time.Duration, error) {
	if s != "" && strings.Trim(s, "0123456789") == "" {
		return 0, fmt.Errorf("needs a unit, as in %.20[1]ss or %.20[1]sms", s)
	}
	return Time(s)
}

// ProbeHost checks the Host of a probe.
var ProbeHost = Text("a host, with a port if need be", regexp.MustCompile(`^[A-Za-z0-9._:\[\]-]{1,260}$`).MatchString)

// ProbeCount parses a number of probes in a row.
func ProbeCount(s string) (uint8, error) {
	if n, err := strconv.ParseUint(s, 10, 8); err == nil && n >= 1 && n <= 100 {
		return uint8(n), nil
	}
	return 0, errors.New("expected a whole number from 1 to 100")
}

// Between returns a parser of the whole numbers from least to most.
func Between(least, most int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("expected a whole number from %d to %d", least, most)
		}
		return n, nil
	}
}

// Optional adapts a parser to a field in which nil means absent.
func Optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(s string) (*T, error) {
		parsed, err := parse(s)
		return &parsed, err
	}
}
