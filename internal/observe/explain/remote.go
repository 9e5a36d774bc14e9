package explain

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	askTimeout = 10 * time.Second
	maxAnswer  = 8 << 20
)

// Remote is the stats port of a running router.
type Remote struct {
	// URL has a scheme and a host.
	URL string
	// Token is used if there is no Password.
	Username, Password, Token string
}

// Explain asks the router, which knows its pods' health and its recent failures.
func (r Remote) Explain(ctx context.Context, q Query) (*Report, error) {
	request, err := http.NewRequestWithContext(ctx, "GET", r.URL+"/api/explain", nil)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = q.Values().Encode()
	if r.Password != "" {
		request.SetBasicAuth(r.Username, r.Password)
	} else if r.Token != "" {
		request.Header.Set("Authorization", "Bearer "+r.Token)
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	// A bare transport follows neither a redirect nor the proxy variables, and its
	// errors do not repeat the query, which may hold a cookie.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf("cannot ask the router at %s: %w", r.URL, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(io.LimitReader(response.Body, 200)) // the status is enough
		return nil, fmt.Errorf("%s answers %s: %q%s", r.URL, statusText(response.StatusCode), strings.TrimSpace(string(why)), hint(response.StatusCode))
	}
	report := new(Report)
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(report); err != nil || report.Outcome == "" {
		return nil, fmt.Errorf("%s does not answer like zonerouter's stats port", r.URL)
	}
	report.Source = "the running router at " + r.URL
	return report, nil
}

func hint(status int) string {
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		return "; set STATS_USERNAME and STATS_PASSWORD, or give --token"
	}
	return "; is that zonerouter's stats port?"
}
