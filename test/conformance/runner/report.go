//go:build linux

package main

import (
	"errors"
	"fmt"
	"strings"
	"sync"
)

var errSkipped = errors.New("skipped")

type outcome struct {
	err      error
	observed string
}

// report collects outcomes from all groups and prints them in file order.
type report struct {
	verbose bool
	order   []string

	mu       sync.Mutex
	outcomes map[string]outcome
}

func newReport(cases []*Case, verbose bool) *report {
	r := &report{verbose: verbose, outcomes: map[string]outcome{}}
	for _, c := range cases {
		r.order = append(r.order, c.checkIDs()...)
	}
	return r
}

func (r *report) add(id string, o outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outcomes[id] = o
}

// print writes the failures and the summary line, and says whether nothing failed.
func (r *report) print() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	var passed, failed, skipped int
	for _, id := range r.order {
		o, finished := r.outcomes[id]
		if !finished {
			o.err = fmt.Errorf("expected a result within %v, got none", runLimit)
		}
		switch o.err {
		case nil:
			passed++
			if r.verbose {
				fmt.Println("ok  ", id)
			}
		case errSkipped:
			skipped++
		default:
			failed++
			fmt.Printf("FAIL %s: %s\n", id, strings.ReplaceAll(o.err.Error(), "\n", "; "))
		}
		if r.verbose && o.observed != "" {
			fmt.Println("      ", o.observed)
		}
	}
	fmt.Printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped)
	return failed == 0
}
