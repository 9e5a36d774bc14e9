// Package hops ends a request that goes round and round through routers. It
// counts them in CDN-Loop (RFC 8586), and not by identity: a request may well pass
// one router twice, as when an application proxies to another route.
package hops

import (
	"slices"
	"strconv"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Max is how many of our routers a request may pass.
const Max = 10

const header, mark = "cdn-loop", "zonerouter"

var marks = func() (all [Max]string) {
	for i := range all {
		all[i] = mark + ";hop=" + strconv.Itoa(i+1)
	}
	all[0] = mark
	return all
}()

// Filters read the count before a header action can change it, and write it after.
var Filters = []table.Filter{count{}, stamp{}}

type count struct{}

func (count) Describe() (name, text string) { return "", "" }
func (count) Phase() filter.Phase           { return filter.Admit }

func (count) Request(f *filter.Flow) filter.Outcome {
	if f.Request == nil {
		return filter.Outcome{}
	}
	for _, line := range f.Request.Fields {
		for list, element := line.Value, ""; line.Name == header && list != ""; {
			element, list = message.NextElement(list)
			f.Hops = max(f.Hops, 1+slices.Index(marks[:], element))
		}
	}
	if f.Hops == Max {
		return filter.Outcome{Cause: record.CauseLoop, Status: 508}
	}
	return filter.Outcome{}
}

type stamp struct{}

func (stamp) Describe() (name, text string) { return "", "" }
func (stamp) Phase() filter.Phase           { return filter.Stamp }

func (stamp) Request(f *filter.Flow) filter.Outcome {
	f.Request.Fields.Add(Stamp(f))
	return filter.Outcome{}
}

// Stamp returns the header for a request that is made on behalf of this one.
func Stamp(f *filter.Flow) (name, value string) { return header, marks[min(f.Hops, Max-1)] }
