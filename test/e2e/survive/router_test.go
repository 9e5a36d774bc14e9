//go:build e2e

package survive

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// statsUser is also its own password.
const statsUser = "survive"

// router is a running router, and what can be seen of it from outside.
type router struct {
	*testkit.Router
	t *testing.T
}

func (r router) admin(path string) string {
	r.t.Helper()
	client := http.Client{Timeout: testkit.Patience, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}
	response, err := client.Get("http://" + statsUser + ":" + statsUser + "@" + r.Admin + path)
	testkit.Must(r.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		r.t.Fatalf("%s answers %s: %v", path, response.Status, err)
	}
	return string(body)
}

// series holds values by name and labels.
type series map[string]float64

func (r router) scrape() series {
	r.t.Helper()
	all := series{}
	for line := range strings.Lines(r.admin("/metrics")) {
		if i := strings.LastIndexByte(line, ' '); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[i:]), 64)
			testkit.Must(r.t, err)
			all[line[:i]] = value
		}
	}
	return all
}

// sum adds up the series that begin with prefix.
func (s series) sum(prefix string) (total int) {
	for name, value := range s {
		if strings.HasPrefix(name, prefix) {
			total += int(value)
		}
	}
	return total
}

// holdings is what a router holds at one moment.
type holdings struct {
	// heap is what a collection leaves.
	resident, heap          testkit.Bytes
	goroutines, descriptors int
}

func (r router) holdings() holdings {
	r.t.Helper()
	usage := r.Usage()
	r.admin("/debug/pprof/heap?gc=1") // Pools let go at the second collection.
	_, stats, _ := strings.Cut(r.admin("/debug/pprof/heap?gc=1&debug=1"), "# HeapAlloc = ")
	h := holdings{resident: usage.Memory, descriptors: usage.Descriptors}
	_, err := fmt.Sscanf(stats, "%d", &h.heap)
	testkit.Must(r.t, err)
	_, err = fmt.Sscanf(r.goroutines(), "goroutine profile: total %d", &h.goroutines)
	testkit.Must(r.t, err)
	return h
}

func (r router) goroutines() string { return r.admin("/debug/pprof/goroutine?debug=1") }

func (h holdings) String() string {
	return fmt.Sprintf("%s resident, %s of live heap, %d goroutines, %d descriptors", h.resident, h.heap, h.goroutines, h.descriptors)
}

// atRest returns the least that a router without work holds, so that what it
// takes to ask does not count.
func (r router) atRest() holdings {
	least := r.holdings()
	for range 5 {
		time.Sleep(50 * time.Millisecond)
		least = least.floor(r.holdings())
	}
	return least
}

func (h holdings) floor(o holdings) holdings {
	return holdings{min(h.resident, o.resident), min(h.heap, o.heap), min(h.goroutines, o.goroutines), min(h.descriptors, o.descriptors)}
}

// awaitRest waits until the router has no endpoint, and no more goroutines or
// descriptors than it had. It gives up well within the minute after which idle
// connections to pods expire, since that would hide a pool that was left open.
func (r router) awaitRest(before holdings) holdings {
	r.t.Helper()
	r.Await(func() error {
		if n := r.scrape().sum("zonerouter_endpoints{"); n > 0 {
			return fmt.Errorf("%d endpoints are left", n)
		}
		return nil
	})
	for deadline := time.Now().Add(25 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		now := r.holdings()
		if now.goroutines <= before.goroutines && now.descriptors <= before.descriptors {
			return now
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("the router began with %s, and is left with %s:\n%s", before, now, r.goroutines())
		}
	}
}

// wantNoPanic fails the test if the router has contained one.
func (r router) wantNoPanic() {
	r.t.Helper()
	for line := range strings.Lines(r.Output()) {
		if strings.Contains(line, "panic") {
			r.t.Fatal(line)
		}
	}
}
