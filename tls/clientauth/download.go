package clientauth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// maxListSize and downloadTimeout bound the download from one URL.
	maxListSize     = 16 << 20
	downloadTimeout = 30 * time.Second

	// The wait after a failure doubles from firstRetry to lastRetry.
	firstRetry = time.Second
	lastRetry  = 5 * time.Minute
)

// source is the distribution points of one CA, a URL to a line. They are
// alternatives, tried in order.
type source string

// Run keeps the downloaded revocation lists current until ctx ends. Each CA's
// distribution points are followed on their own, so that one that fails holds
// back no other. Downloads go through HTTP_PROXY, if that is set. Run returns at
// once if nothing could ever need downloading.
func (v *Verifier) Run(ctx context.Context) {
	if v == nil || v.config.CAFile == "" || v.config.CRLFile != "" {
		return
	}
	client := &http.Client{
		Timeout:   downloadTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	}
	var followers sync.WaitGroup
	defer followers.Wait()
	for {
		// A new bundle refreshes every list, and what was held stays in use meanwhile.
		select {
		case <-v.bundleChanged:
		default:
		}
		round, endRound := context.WithCancel(ctx)
		for _, s := range v.currentSources() {
			followers.Go(func() { v.follow(round, client, s) })
		}
		select {
		case <-v.bundleChanged:
		case <-ctx.Done():
		}
		endRound()
		if ctx.Err() != nil {
			return
		}
		followers.Wait()
	}
}

// currentSources returns the bundle's sources, and forgets the lists of others.
func (v *Verifier) currentSources() []source {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.downloaded, func(s source, _ []*revocationList) bool { return !slices.Contains(v.bundle.sources, s) })
	return v.bundle.sources
}

func (v *Verifier) follow(ctx context.Context, client *http.Client, s source) {
	for retry := firstRetry; ; {
		var wait time.Duration
		lists, err := v.refresh(ctx, client, s)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			wait, retry = retry, min(2*retry, lastRetry)
			v.config.Log.Warn("Cannot download a client CRL; without a current one, its CA's clients are refused",
				zap.Error(err), zap.Duration("retryIn", wait))
		default:
			wait, retry = refreshDelay(lists, v.now()), firstRetry
			v.config.Log.Info("Downloaded a client CRL", zap.String("issuer", lists[0].issuerName), zap.Duration("refreshIn", wait))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// refreshDelay halves the time that is left, so that a CA that publishes ahead
// of nextUpdate causes no gap in which its clients are refused.
func refreshDelay(lists []*revocationList, now time.Time) time.Duration {
	delay := 24 * time.Hour
	for _, l := range lists {
		if left := l.nextUpdate.Sub(now); !l.nextUpdate.IsZero() {
			delay = min(delay, left, max(left/2, time.Minute))
		}
	}
	return max(delay, firstRetry)
}

// refresh installs the lists of the first URL that gives good ones.
func (v *Verifier) refresh(ctx context.Context, client *http.Client, s source) ([]*revocationList, error) {
	var failures []error
	for url := range strings.SplitSeq(string(s), "\n") {
		lists, err := download(ctx, client, url)
		if err == nil {
			err = v.install(s, lists)
		}
		if err == nil {
			return lists, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", url, err))
	}
	return nil, errors.Join(failures...)
}

func download(ctx context.Context, client *http.Client, url string) ([]*revocationList, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil || request.URL.Scheme != "http" {
		return nil, errors.New("only http: URLs are supported")
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxListSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxListSize {
		return nil, fmt.Errorf("the list is larger than %d MiB", maxListSize>>20)
	}
	return parseLists(data)
}

// install replaces a source's lists, unless the new ones are worse. They came in
// clear, so they may be forged, or old ones played again.
func (v *Verifier) install(s source, lists []*revocationList) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	held := v.downloaded[s]
	for _, l := range lists {
		if err := l.checkTime(v.now()); err != nil {
			return err
		}
		if v.bundle.forged(l) {
			return fmt.Errorf("the list of %q is not signed by that CA, or the CA may not sign lists", l.issuerName)
		}
	}
	// Only a list whose signature has been seen to hold can bar others.
	for _, old := range held {
		asNew := func(l *revocationList) bool {
			return bytes.Equal(l.issuer, old.issuer) && !l.thisUpdate.Before(old.thisUpdate)
		}
		if old.signer.Load() != nil && old.checkTime(v.now()) == nil && !slices.ContainsFunc(lists, asNew) {
			return fmt.Errorf("it holds no list of %q as recent as the one in use", old.issuerName)
		}
	}
	v.downloaded[s] = lists
	v.publish()
	return nil
}
