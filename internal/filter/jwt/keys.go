package jwt

import (
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	jose "github.com/go-jose/go-jose/v4"

	"github.com/zonerouter/zonerouter/internal/keyed"
)

const (
	// refreshAfter is when keys are fetched anew, while the old ones serve on, and
	// expireAfter when those are given up although the issuer does not answer.
	refreshAfter = 5 * time.Minute
	expireAfter  = 24 * time.Hour
	// minGap bounds the fetches that tokens with unknown keys can cause.
	minGap       = 5 * time.Second
	fetchTimeout = 5 * time.Second
	maxDocument  = 256 << 10
	// These bound the work that one token can cause.
	maxTried   = 4
	maxRSABits = 8192
)

var errNoKeys = errors.New("the issuer's keys cannot be had")

// keySources lets a route's keys outlive its edits.
type keySources struct {
	byOrigin keyed.Memo[[2]string, keySource]
}

func (all *keySources) get(v *Verifier, client *http.Client) *keySource {
	s, _ := all.byOrigin.Get([2]string{v.Issuer, v.KeysURL}, func([2]string) (*keySource, error) {
		return &keySource{issuer: v.Issuer, address: v.KeysURL, client: client}, nil
	})
	return s
}

// keySource fetches keys when they are first needed.
type keySource struct {
	issuer, address string
	client          *http.Client

	mu             sync.Mutex
	keys           []jose.JSONWebKey
	fetched, tried time.Time
	err            error
	// fetching is closed when the fetch in progress ends. It is nil between fetches.
	fetching chan struct{}
}

// named returns the keys that may have signed a token with that key ID. For one
// that it does not know it waits for a fetch, since the issuer may have rotated.
func (s *keySource) named(id string) ([]jose.JSONWebKey, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := s.matching(id)
	if (keys == nil || time.Since(s.fetched) > refreshAfter) && s.fetching == nil && time.Since(s.tried) > minGap {
		s.fetching = make(chan struct{})
		go s.refresh()
	}
	if done := s.fetching; keys == nil && done != nil {
		s.mu.Unlock()
		<-done
		s.mu.Lock()
		keys = s.matching(id)
	}
	if keys == nil && s.err != nil {
		return nil, fmt.Errorf("%w: %w", errNoKeys, s.err)
	}
	return keys, nil
}

func (s *keySource) matching(id string) (keys []jose.JSONWebKey) {
	for _, key := range s.keys {
		if (id == "" || key.KeyID == id) && len(keys) < maxTried && time.Since(s.fetched) < expireAfter {
			keys = append(keys, key)
		}
	}
	return keys
}

func (s *keySource) refresh() {
	keys, err := s.fetch()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tried, s.err = time.Now(), err; err == nil {
		s.keys, s.fetched = keys, s.tried
	}
	close(s.fetching)
	s.fetching = nil
}

// document has the fields of an OpenID configuration and of a key set.
type document struct {
	Issuer  string            `json:"issuer"`
	KeysURL string            `json:"jwks_uri"`
	Keys    []json.RawMessage `json:"keys"`
}

func (s *keySource) fetch() (keys []jose.JSONWebKey, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	d := document{KeysURL: s.address}
	if s.address == "" {
		if d, err = s.get(ctx, strings.TrimSuffix(s.issuer, "/")+"/.well-known/openid-configuration"); err != nil {
			return nil, err
		}
		if d.Issuer != s.issuer || strings.HasPrefix(s.issuer, "https:") && !strings.HasPrefix(d.KeysURL, "https:") {
			return nil, errors.New("the OpenID configuration is another issuer's, or names keys that would come in clear")
		}
	}
	if d, err = s.get(ctx, d.KeysURL); err != nil {
		return nil, err
	}
	for _, text := range d.Keys { // one of an unknown kind must not spoil the rest
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) != nil || !key.IsPublic() || key.Use != "" && key.Use != "sig" {
			continue
		}
		if public, isRSA := key.Key.(*rsa.PublicKey); !isRSA || public.N.BitLen() <= maxRSABits {
			keys = append(keys, key)
		}
	}
	if keys == nil {
		return nil, errors.New("the key set holds no public key for signatures")
	}
	return keys, nil
}

func (s *keySource) get(ctx context.Context, address string) (d document, err error) {
	req, err := http.NewRequestWithContext(ctx, "GET", address, nil)
	if err != nil {
		return d, errors.New("the URL of the keys is malformed")
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return d, errors.Unwrap(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != 200 {
		return d, fmt.Errorf("%s answered %d", req.URL.Host, resp.StatusCode)
	}
	if json.NewDecoder(io.LimitReader(resp.Body, maxDocument)).Decode(&d) != nil {
		return d, fmt.Errorf("%s sent no JSON of at most 256 KiB", req.URL.Host)
	}
	return d, nil
}
