package gateway_test

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// The upstream suite has no test of retries after a lost connection or a timeout.
func TestRetriesCoverLostConnectionsAndTimeouts(t *testing.T) {
	var mu sync.Mutex
	tries := map[string]int{}
	count := func(key string, more int) int {
		mu.Lock()
		defer mu.Unlock()
		tries[key] += more
		return tries[key]
	}
	pod := serviceOf(t, "shaky", func(w http.ResponseWriter, r *http.Request) {
		failures, _ := strconv.Atoi(r.FormValue("failures"))
		switch {
		case count(r.Method+r.RequestURI, 1) > failures:
			fmt.Fprint(w, "at last")
		case r.URL.Path == "/hang":
			<-r.Context().Done()
		default:
			panic(http.ErrAbortHandler)
		}
	})
	rule := func(path, more string) string {
		return "{matches: [{path: {value: " + path + "}}], " + to("shaky") + ", " + more + "}"
	}
	s := start(t, front, pod, httpRoute("shop", "rules: ["+rule("/close", "retry: {attempts: 3}")+","+
		rule("/hang", "retry: {attempts: 1}, timeouts: {backendRequest: 1s}")+","+
		rule("/late", "retry: {attempts: 3, codes: [502], backoff: 10s}, timeouts: {request: 9s}")+"]"))

	for _, c := range []struct {
		method, target string
		status, tries  int
	}{
		{"GET", "/close?failures=3", 200, 4},
		{"GET", "/close?failures=4", 502, 4},
		{"DELETE", "/close?failures=2", 200, 3},
		{"POST", "/close?failures=1", 502, 1},
		{"GET", "/hang?failures=1", 200, 2},
		{"GET", "/hang?failures=2", 504, 2},
		{"DELETE", "/late?failures=1", 502, 1}, // the backoff would outlast the request
	} {
		request, err := http.NewRequest(c.method, "http://shop.test"+c.target, nil)
		testkit.Must(t, err)
		response, err := s.client().Do(request)
		testkit.Must(t, err)
		response.Body.Close()
		if got := count(c.method+c.target, 0); response.StatusCode != c.status || got != c.tries {
			t.Errorf("%s %s got %d after %d tries; expected %d after %d", c.method, c.target, response.StatusCode, got, c.status, c.tries)
		}
	}
}
