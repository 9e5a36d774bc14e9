//go:build e2e

// Package filters tests the everyday filters with the real programs that they work with.
package filters

import (
	"context"
	cryptorand "crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	jose "github.com/go-jose/go-jose/v4"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// provider is an OpenID provider whose login page has one link.
func provider(t *testing.T) string {
	key, err := rsa.GenerateKey(cryptorand.Reader, 2048)
	testkit.Must(t, err)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	testkit.Must(t, err)
	return "http://" + testkit.StartPod(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/authorize" {
			fmt.Fprintf(w, `<!DOCTYPE html><a id="login" href="%s?code=1&state=%s">Log in</a>`, r.FormValue("redirect_uri"), url.QueryEscape(r.FormValue("state")))
			return
		}
		signed, _ := signer.Sign(fmt.Appendf(nil, `{"iss": "http://%s", "aud": "shop", "exp": 9999999999, "sub": "1", "email": "alice@shop.test", "email_verified": true}`, r.Host))
		token, _ := signed.CompactSerialize()
		public, _ := json.Marshal(jose.JSONWebKey{Key: key.Public()})
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"issuer": "http://%s", "authorization_endpoint": "http://%[1]s/authorize", "token_endpoint": "http://%[1]s/token", "jwks_uri": "http://%[1]s/keys",
			"keys": [%s], "access_token": "a", "token_type": "Bearer", "expires_in": 3600, "id_token": %q}`, r.Host, public, token)
	}).Addr.String()
}

func TestChromiumLogsInThroughOAuth2Proxy(t *testing.T) {
	app := testkit.StartPod(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<!DOCTYPE html><p id="who">%s at %s`, r.Header.Get("X-Auth-Request-Email"), r.URL)
	})
	auth := testkit.FreeAddr(t)
	// As docs/filters.md has it.
	config := testkit.WriteFile(t, filepath.Join(t.TempDir(), "router.yaml"), fmt.Sprintf(`
kind: RouterConfig
routes:
  - {host: shop.test, path: /oauth2, to: ["%s"]}
  - host: shop.test
    to: ["%s"]
    forwardAuth:
      url: http://%[1]s/oauth2/auth
      signIn: /oauth2/start
      headers: [X-Auth-Request-Email]
`, auth, app.Addr))
	testkit.Start(t, exec.Command(testkit.Tool(t, "oauth2-proxy"), "--http-address", auth, "--reverse-proxy", "--set-xauthrequest",
		"--whitelist-domain=shop.test:*", "--provider=oidc", "--oidc-issuer-url", provider(t), "--client-id=shop", "--client-secret=s",
		"--email-domain=*", "--cookie-secret=0123456789abcdef0123456789abcdef", "--insecure-oidc-skip-nonce")).AwaitListening(auth)
	router := testkit.StartRouter(t, "--config", config)

	ctx, stop := chromedp.NewExecAllocator(t.Context(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testkit.Tool(t, "chromium")), chromedp.NoSandbox, chromedp.WSURLReadTimeout(testkit.Patience), chromedp.IgnoreCertErrors,
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP shop.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	defer stop()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()
	ctx, cancel := context.WithTimeout(ctx, testkit.Patience)
	defer cancel()
	_, port, _ := net.SplitHostPort(router.HTTPS)
	testkit.Must(t, chromedp.Do(ctx, chromedp.Navigate("https://shop.test:"+port+"/cart?item=1")))
	_, err := chromedp.Run(ctx, chromedp.Evaluate[string](`login.click(), ""`))
	testkit.Must(t, err)
	testkit.Eventually(t, func() error {
		if got, err := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText")); got != "alice@shop.test at /cart?item=1" {
			return fmt.Errorf("the page says %q (%v)", got, err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
}

func TestTwoRoutersHoldOneLimit(t *testing.T) {
	const rate, burst = 40, 40
	store, pod := testkit.FreePort(t), testkit.StartPod(t, func(http.ResponseWriter, *http.Request) {})
	valkey := testkit.Start(t, exec.Command(testkit.Tool(t, "valkey-server"), "--bind", "127.0.0.1", "--port", strconv.Itoa(store), "--save", "", "--requirepass", "hunter2"))
	valkey.AwaitOutput("Ready to accept")
	config := testkit.WriteFile(t, filepath.Join(t.TempDir(), "router.yaml"), fmt.Sprintf(
		"{kind: RouterConfig, rateLimitStore: 'redis://:hunter2@127.0.0.1:%d', routes: [{host: a.test, to: '%s', rateLimit: {rate: %d/s, burst: %d, header: X-Key}}]}", store, pod.Addr, rate, burst))
	routers := []*testkit.Router{testkit.StartRouter(t, "--config", config), testkit.StartRouter(t, "--config", config)}

	// The bound follows from the time that has really passed, and the burst makes up for a second's stall.
	hold := func(what string) {
		var admitted atomic.Int32
		var group sync.WaitGroup
		began := time.Now()
		for _, r := range routers {
			client := r.Client(t, nil)
			group.Go(func() {
				for ; time.Since(began) < 5*time.Second; time.Sleep(2 * time.Millisecond) {
					if routertest.Fetch(t, client, "http://a.test/", "X-Key: "+what).HasStatus(200) == nil {
						admitted.Add(1)
					}
				}
			})
		}
		group.Wait()
		ratio := float64(admitted.Load()) / (rate*time.Since(began).Seconds() + burst)
		if t.Logf("%s: %.2f of the limit", what, ratio); ratio > 1.1 || ratio < 0.9 {
			t.Errorf("%s, %.2f of the limit was admitted", what, ratio)
		}
	}
	for _, r := range routers {
		r.AwaitOutput("sharing rate limits")
	}
	hold("with the store")
	valkey.Kill()
	for _, r := range routers {
		if r.AwaitOutput("each router enforces its share"); strings.Contains(r.Output(), "hunter2") {
			t.Error("the password is in the log")
		}
	}
	hold("without it")
}
