// Package respond answers in place of a pod.
package respond

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Fixed is one answer to every request.
type Fixed struct {
	Status int
	Fields message.Fields
	// Body is nil for the router's own page.
	Body []byte
	// Except are the clients whose requests go on.
	Except []netip.Prefix
}

// Describe implements a filter.
func (r *Fixed) Describe() (name, text string) {
	if text = strconv.Itoa(r.Status); r.Except != nil {
		text += ", except to " + strings.Trim(fmt.Sprint(r.Except), "[]")
	}
	return "fixed response", text
}

// Phase implements a filter.
func (*Fixed) Phase() filter.Phase { return filter.Answer }

// Request implements [filter.Request].
func (r *Fixed) Request(f *filter.Flow) filter.Outcome {
	if ip := f.ClientAddr().Addr(); slices.ContainsFunc(r.Except, func(p netip.Prefix) bool { return p.Contains(ip) }) {
		return filter.Outcome{}
	}
	f.Reply, f.ReplyBody = append(f.Reply, r.Fields...), r.Body
	return filter.Outcome{Cause: record.CauseFixedResponse, Status: r.Status}
}

// Closed stands in for a guard that cannot be applied. It refuses everything.
type Closed struct {
	// Why is for the operator. The client is not told.
	Why string
	// Status is 503 unless it is set.
	Status int
}

// Describe implements a filter.
func (c *Closed) Describe() (name, text string) { return "closed", c.Why }

// Phase implements a filter.
func (*Closed) Phase() filter.Phase { return filter.Admit }

// Request implements [filter.Request].
func (c *Closed) Request(f *filter.Flow) filter.Outcome {
	return f.Refuse(record.CauseGuardFailed, cmp.Or(c.Status, 503), errors.New(c.Why))
}
