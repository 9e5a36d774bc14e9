// Package bodylimit refuses a request whose body is too long, without buffering it.
package bodylimit

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Limit is the most bytes that a body may have. It is above zero.
type Limit int64

// Describe implements a filter.
func (l Limit) Describe() (name, text string) { return "body limit", fmt.Sprint(int64(l), " bytes") }

// Phase implements a filter.
func (Limit) Phase() filter.Phase { return filter.Admit }

// Request implements [filter.Request].
func (l Limit) Request(f *filter.Flow) filter.Outcome {
	switch {
	case f.Request == nil:
	case f.Request.Length > int64(l):
		return filter.Outcome{Cause: record.CauseBodyTooLarge, Status: 413}
	case f.Request.Length == message.UnknownLength && (f.MaxBody == 0 || int64(l) < f.MaxBody):
		f.MaxBody = int64(l)
	}
	return filter.Outcome{}
}

// Config is a size.
type Config string

var size = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([kmg])i?)?b?$`)

// Parse reads a number of bytes. As in nginx, k, m and g are powers of 1,024.
func Parse(text string) (int64, error) {
	m := size.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if m == nil || len(m[1]) > 15 {
		return 0, errors.New("expected a size such as 512k or 10m")
	}
	n, err := strconv.ParseFloat(m[1], 64)
	return int64(min(n*map[string]float64{"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}[m[2]], 1<<62)), err
}

// Build implements [filter.Config].
func (c *Config) Build(*filter.Site) (table.Filter, error) {
	n, err := Parse(string(*c))
	if n == 0 {
		return nil, err
	}
	return Limit(n), nil
}
