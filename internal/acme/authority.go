package acme

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	protocol "github.com/mholt/acmez/v3/acme"

	"github.com/zonerouter/zonerouter/tls/certs"
)

const (
	requestTimeout = 30 * time.Second
	pollPause      = time.Second
	maxResponse    = 1 << 20
)

// authority is the CA, and the router's accounts with it.
type authority struct {
	cfg       *Config
	store     Store
	client    *protocol.Client
	transport *http.Transport

	mu sync.Mutex
	// accounts are by tenant. A CA remembers what an account has proved, so one
	// that tenants shared would get each of them certificates for the others' hosts.
	accounts map[string]protocol.Account
}

// Roots returns the CAs that the directory's HTTPS must chain to, which is nil for the system's.
func (c *Config) Roots() (*x509.CertPool, error) {
	if c.CAFile == "" {
		return nil, nil
	}
	text, err := os.ReadFile(c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("--acme-ca: %w", err)
	}
	roots, err := certs.ParseAuthority(c.CAFile, string(text))
	switch {
	case err != nil:
		return nil, fmt.Errorf("--acme-ca: %w", err)
	case roots == nil:
		return nil, fmt.Errorf("--acme-ca: %s holds no certificate", c.CAFile)
	}
	return roots.Pool, nil
}

func newAuthority(cfg *Config, store Store) (*authority, error) {
	roots, err := cfg.Roots()
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, IdleConnTimeout: requestTimeout}
	return &authority{cfg: cfg, store: store, transport: transport, accounts: map[string]protocol.Account{}, client: &protocol.Client{
		Directory: cfg.Directory, UserAgent: "zonerouter", PollInterval: pollPause,
		HTTPClient: &http.Client{Transport: heeding{transport}, Timeout: requestTimeout},
	}}, err
}

func (a *authority) close() { a.transport.CloseIdleConnections() }

// retryAfterKey leads from a request's context to the time before which the CA wants no other try.
type retryAfterKey struct{}

// heeding notes the Retry-After of a refusal, which the library drops.
type heeding struct{ http.RoundTripper }

func (h heeding) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" {
		return nil, errors.New("the CA names a URL without HTTPS")
	}
	resp, err := h.RoundTripper.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if notBefore, ok := req.Context().Value(retryAfterKey{}).(*time.Time); ok && resp.StatusCode >= 400 {
		text := resp.Header.Get("Retry-After")
		at, _ := http.ParseTime(text) // Without one, the router's own pause holds.
		if seconds, err := strconv.ParseUint(text, 10, 31); err == nil {
			at = time.Now().Add(time.Duration(seconds) * time.Second)
		}
		*notBefore = later(*notBefore, earlier(at, time.Now().Add(week)))
	}
	resp.Body = http.MaxBytesReader(nil, resp.Body, maxResponse)
	return resp, nil
}

// account returns a tenant's, and makes it at first need. Only its key is kept, by which the CA finds it.
func (a *authority) account(ctx context.Context, tenant string) (protocol.Account, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if account, known := a.accounts[tenant]; known {
		return account, nil
	}
	r, err := change(ctx, a.store, accountName(a.cfg.Directory, tenant), func(r *Record) (write bool, err error) {
		if write = r.Key == ""; write {
			r.Directory, r.Tenant = a.cfg.Directory, tenant
			r.Key, err = newKey()
		}
		return write, err
	})
	if err != nil {
		return protocol.Account{}, err
	}
	key, err := parseKey(r.Key)
	if err != nil {
		return protocol.Account{}, fmt.Errorf("the account: %w", err)
	}
	wish := protocol.Account{PrivateKey: key, TermsOfServiceAgreed: true}
	if a.cfg.Email != "" {
		wish.Contact = []string{"mailto:" + a.cfg.Email}
	}
	account, err := a.client.GetAccount(ctx, protocol.Account{PrivateKey: key})
	if problem, _ := errors.AsType[protocol.Problem](err); problem.Type == protocol.ProblemTypeAccountDoesNotExist {
		account, err = a.register(ctx, wish)
	} else if err == nil && wish.Contact != nil && !slices.Equal(account.Contact, wish.Contact) {
		// An old address is no reason to go without a certificate.
		_, _ = a.client.UpdateAccount(ctx, protocol.Account{PrivateKey: key, Location: account.Location, Contact: wish.Contact})
	}
	if err == nil {
		a.accounts[tenant] = account
	}
	return account, err
}

func (a *authority) register(ctx context.Context, account protocol.Account) (protocol.Account, error) {
	if a.cfg.BindingID != "" {
		if err := account.SetExternalAccountBinding(ctx, a.client, protocol.EAB{KeyID: a.cfg.BindingID, MACKey: a.cfg.BindingKey}); err != nil {
			return account, err
		}
	}
	return a.client.NewAccount(ctx, account)
}

// forget has an account looked up again, in case the CA has lost it.
func (a *authority) forget(tenant string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.accounts, tenant)
}
