package jwt

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	jose "github.com/go-jose/go-jose/v4"
)

// issuer serves one key, or fails while it has none.
type issuer struct {
	key     atomic.Pointer[string]
	fetches atomic.Int32
}

func (i *issuer) RoundTrip(*http.Request) (*http.Response, error) {
	if i.fetches.Add(1); i.key.Load() == nil {
		return nil, errors.New("down")
	}
	key, err := json.Marshal(jose.JSONWebKey{Key: ed25519.NewKeyFromSeed(make([]byte, 32)).Public(), KeyID: *i.key.Load()})
	return &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader(`{"keys": [` + string(key) + `]}`))}, err
}

func TestKeysRotateAndOutlastAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var i issuer
		s := &keySource{address: "https://issuer.test/keys", client: &http.Client{Transport: &i}}
		want := func(wait time.Duration, id, want string) {
			t.Helper()
			time.Sleep(wait)
			keys, err := s.named(id)
			synctest.Wait()
			if got := fmt.Sprint(len(keys), " keys, failed ", err != nil, ", fetches ", i.fetches.Load()); got != want {
				t.Fatalf("%s: got %s, want %s", id, got, want)
			}
		}
		i.key.Store(new("old"))
		want(0, "old", "1 keys, failed false, fetches 1")
		i.key.Store(new("new"))
		want(time.Second, "new", "0 keys, failed false, fetches 1")
		want(minGap, "new", "1 keys, failed false, fetches 2")
		want(0, "old", "0 keys, failed false, fetches 2")
		i.key.Store(nil)
		want(time.Hour, "new", "1 keys, failed false, fetches 3")
		want(expireAfter, "new", "0 keys, failed true, fetches 4")
	})
}
