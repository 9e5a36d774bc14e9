package ingresstest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// Echo is a pod that names itself in X-Pod, and answers with the head that it
// received, each line after "> ". A request's "Reply: Name: value" becomes a header.
func Echo(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // The client's side of the test sees any failure.
		w.Header().Set("X-Pod", name)
		for _, line := range r.Header.Values("Reply") {
			name, value, _ := strings.Cut(line, ": ")
			w.Header().Add(name, value)
		}
		r.Header.Del("Reply")
		head, _ := httputil.DumpRequest(r, false) // Only reading a body can fail.
		for line := range strings.Lines(string(head)) {
			fmt.Fprint(w, "> ", line)
		}
		if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
			fmt.Fprintln(w, "> Client:", r.TLS.PeerCertificates[0].Subject.CommonName)
		}
	}
}

// Client makes requests whose answers are judged by their lines.
type Client struct {
	T    testing.TB
	HTTP *http.Client
}

// Answer is a whole response, or the failure to get one.
type Answer struct {
	// Status is zero after a failure.
	Status int
	Header http.Header
	Body   string

	t          testing.TB
	what, text string
}

// Get makes a request. Headers are written as "Name: value".
func (c Client) Get(url string, headers ...string) Answer { return c.Do("GET", url, nil, headers...) }

// Do is Get with any method, and a body.
func (c Client) Do(method, url string, body io.Reader, headers ...string) Answer {
	c.T.Helper()
	request, err := http.NewRequest(method, url, body)
	testkit.Must(c.T, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	a := Answer{t: c.T, what: fmt.Sprint(method, " ", url, " ", headers)}
	response, err := c.HTTP.Do(request)
	if err != nil {
		a.text = "\nfailed: " + err.Error()
		return a
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		a.text = "\nfailed: " + err.Error()
		return a
	}
	a.Status, a.Header, a.Body = response.StatusCode, response.Header, string(text)
	var b strings.Builder
	fmt.Fprintf(&b, "\n%d\n", a.Status)
	_ = a.Header.Write(&b) // A Builder never fails.
	if response.TLS != nil {
		fmt.Fprintln(&b, "Certificate:", response.TLS.PeerCertificates[0].Subject.CommonName)
	}
	a.text = strings.ReplaceAll(b.String()+a.Body+"\n", "\r", "")
	return a
}

// Has checks for whole lines: the status, headers, "Certificate: NAME" and the body.
// One that ends in … is only the start of a line. After ! comes a start that no line may have.
func (a Answer) Has(lines ...string) error {
	for _, line := range lines {
		start, absent := strings.CutPrefix(line, "!")
		start, open := strings.CutSuffix(start, "…")
		if !absent && !open {
			start += "\n"
		}
		if strings.Contains(a.text, "\n"+start) == absent {
			return fmt.Errorf("%s: want %q, got:%.900s", a.what, line, a.text)
		}
	}
	return nil
}

// Want is Has as an assertion, after which the test goes on.
func (a Answer) Want(lines ...string) Answer {
	a.t.Helper()
	if err := a.Has(lines...); err != nil {
		a.t.Error(err)
	}
	return a
}

// Await repeats a request until its answer has the lines.
func (c Client) Await(url string, lines ...string) {
	c.T.Helper()
	testkit.Eventually(c.T, func() error { return c.Get(url).Has(lines...) })
}

// Pods counts which pods answer so many requests.
func (c Client) Pods(n int, url string, headers ...string) map[string]int {
	c.T.Helper()
	counts := map[string]int{}
	for range n {
		counts[c.Get(url, headers...).Want("200").Header.Get("X-Pod")]++
	}
	return counts
}
