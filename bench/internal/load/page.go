package load

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
)

// Page is the response to a single request, outside any plan. It is zero if none came.
type Page struct {
	Status int
	Header http.Header
	TLS    *tls.ConnectionState
	Body   []byte
}

// Get is [Fetch] for a plain GET.
func Get(ctx context.Context, client *http.Client, url string) (Page, error) {
	request, err := http.NewRequestWithContext(ctx, "GET", url, nil)
	if err != nil {
		return Page{}, err
	}
	return Fetch(client.Do, request)
}

// Fetch reads a response to its end. Any status but 200 comes with an error.
func Fetch(send func(*http.Request) (*http.Response, error), request *http.Request) (Page, error) {
	response, err := send(request)
	if err != nil {
		return Page{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s", request.URL, response.Status)
	}
	return Page{response.StatusCode, response.Header, response.TLS, body}, err
}
