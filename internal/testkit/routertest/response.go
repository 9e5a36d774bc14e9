package routertest

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// Response is the whole outcome of a request. Its Want methods fail the test;
// the others return an error, for [testkit.Eventually].
type Response struct {
	// Response is nil if Err came before the head.
	*http.Response
	Text string
	Err  error

	t   testing.TB
	url string
}

// Fetch makes a GET request. Headers are written as "Name: value".
func Fetch(t testing.TB, client *http.Client, url string, headers ...string) *Response {
	r := &Response{t: t, url: url}
	var request *http.Request
	if request, r.Err = http.NewRequest(http.MethodGet, url, nil); r.Err != nil {
		return r
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	response, err := client.Do(request)
	if r.Err = err; err != nil {
		return r
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	r.Response, r.Text, r.Err = response, string(body), err
	return r
}

// check returns an error if the request failed, or if holds then returns false.
func (r *Response) check(want string, holds func() bool) error {
	if r.Err != nil {
		return fmt.Errorf("%w; want %s", r.Err, want)
	}
	if !holds() {
		return fmt.Errorf("%s: got %s from the pod %q, saying %.600q; want %s", r.url, r.Status, r.Header.Get(podHeader), r.Text, want)
	}
	return nil
}

// HasStatus checks the status code.
func (r *Response) HasStatus(status int) error {
	return r.check(fmt.Sprint(status), func() bool { return r.StatusCode == status })
}

// IsFrom checks that pod answered, with 200.
func (r *Response) IsFrom(pod *Pod) error {
	return r.check("200 from "+pod.Name, func() bool { return r.StatusCode == http.StatusOK && r.Header.Get(podHeader) == pod.Name })
}

// Says checks that the body holds text.
func (r *Response) Says(text string) error {
	return r.check(fmt.Sprintf("the text %q", text), func() bool { return strings.Contains(r.Text, text) })
}

// HasCertificate checks which certificate the client was shown.
func (r *Response) HasCertificate(c *testpki.Cert) error {
	return r.check("the certificate "+c.X509.Subject.CommonName, func() bool { return r.TLS != nil && r.TLS.PeerCertificates[0].Equal(c.X509) })
}

func (r *Response) want(err error) *Response {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
	return r
}

// WantStatus is [Response.HasStatus] as an assertion.
func (r *Response) WantStatus(status int) *Response {
	r.t.Helper()
	return r.want(r.HasStatus(status))
}

// WantPod is [Response.IsFrom] as an assertion.
func (r *Response) WantPod(pod *Pod) *Response {
	r.t.Helper()
	return r.want(r.IsFrom(pod))
}

// WantText is [Response.Says] as an assertion.
func (r *Response) WantText(text string) *Response {
	r.t.Helper()
	return r.want(r.Says(text))
}

// WantCertificate is [Response.HasCertificate] as an assertion.
func (r *Response) WantCertificate(c *testpki.Cert) *Response {
	r.t.Helper()
	return r.want(r.HasCertificate(c))
}

// WantFailure asserts that no whole response came.
func (r *Response) WantFailure() {
	r.t.Helper()
	if r.Err == nil {
		r.t.Fatalf("%s: got %s; want no response", r.url, r.Status)
	}
}
