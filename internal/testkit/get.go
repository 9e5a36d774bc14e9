package testkit

import (
	"fmt"
	"io"
	"maps"
	"net/http"
)

// Get returns a response's body, and an error unless its status is 200. It suits
// [Eventually], and goroutines that may not fail a test. The header may be nil.
func Get(client *http.Client, url string, header http.Header) (string, error) {
	request, err := http.NewRequest("GET", url, nil)
	if err != nil {
		return "", err
	}
	maps.Copy(request.Header, header)
	request.Host = header.Get("Host")
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s", url, response.Status)
	}
	return string(body), err
}
