//go:build linux

// Command runner drives an ingress router from the outside and compares what it
// does with the expectations in the case files. Start it through ../run.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"sync"
	"time"
)

const (
	startLimit    = 30 * time.Second // for a server to report ready
	settleLimit   = 20 * time.Second // for a change to take effect
	exchangeLimit = 8 * time.Second  // for one connection to the router
	runLimit      = 5 * time.Minute  // for all the checks together

	routersAtOnce = 8
	casesAtOnce   = 16 // per router
)

type options struct {
	source, cases, only, logs, scratch, crd string
	list, verbose                           bool
	command                                 []string
}

func main() {
	var o options
	flag.StringVar(&o.source, "source", "kube", "where the router finds its objects: kube or files")
	flag.StringVar(&o.cases, "cases", "", "folder of case files")
	flag.StringVar(&o.only, "only", "", "run the cases in which a topic/case/check name matches this expression")
	flag.BoolVar(&o.list, "list", false, "print the names of the checks and stop")
	flag.BoolVar(&o.verbose, "verbose", false, "also print passing checks and what each one observed")
	flag.StringVar(&o.logs, "logs", "", "keep the output of the routers and the API server in this folder")
	flag.StringVar(&o.scratch, "scratch", "", "temporary folder (set by the run script)")
	flag.StringVar(&o.crd, "crd", "", "Route CRD manifest (set by the run script)")
	flag.Parse()
	o.command = flag.Args()

	passed, err := run(&o)
	stopAllProcesses()
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(2)
	}
	if !passed {
		os.Exit(1)
	}
}

func run(o *options) (passed bool, err error) {
	only, err := regexp.Compile(o.only)
	if err != nil {
		return false, err
	}
	cases, err := loadCases(o.cases, only)
	if err != nil {
		return false, err
	}
	if o.list {
		for _, c := range cases {
			for _, id := range c.checkIDs() {
				fmt.Println(id)
			}
		}
		return true, nil
	}
	if len(o.command) == 0 || o.scratch == "" || (o.source != "kube" && o.source != "files") {
		return false, errors.New("usage: run [--source kube|files] [--cases DIR] [--only REGEX] [--list] -- COMMAND [ARGS]")
	}
	if o.logs == "" {
		o.logs = o.scratch
	}
	if err := errors.Join(os.MkdirAll(o.logs, 0o755), setUpNetwork()); err != nil {
		return false, err
	}

	var api *apiServer
	if o.source == "kube" {
		if api, err = startAPIServer(o); err != nil {
			return false, err
		}
	}
	groups, err := makeGroups(o, api, cases)
	if err != nil {
		return false, err
	}
	if err := createInitialObjects(groups); err != nil {
		return false, err
	}

	results := newReport(cases, o.verbose)
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = forEach(groups, routersAtOnce, func(g *group) error { g.run(results); return nil })
	}()
	select {
	case <-done:
	case <-time.After(runLimit):
	}
	return results.print(), nil
}

// forEach calls fn for every item, in order of starting, at most limit at a time.
func forEach[T any](items []T, limit int, fn func(T) error) error {
	var wg sync.WaitGroup
	slots := make(chan struct{}, limit)
	errs := make([]error, len(items))
	for i, item := range items {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			errs[i] = fn(item)
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

// finalError tells poll that trying again is pointless.
type finalError struct{ error }

// poll tries fn at least once, and again until it succeeds or the deadline passes.
func poll(deadline time.Time, fn func() error) error {
	for {
		err := fn()
		if err == nil || errors.As(err, &finalError{}) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(150 * time.Millisecond)
	}
}
