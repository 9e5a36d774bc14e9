package clientauth

import (
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func publishedAt(spec testpki.Spec, urls ...string) testpki.Spec {
	spec.Edit = func(c *x509.Certificate) { c.CRLDistributionPoints = urls }
	return spec
}

// rootAt returns root's certificate with distribution points.
func rootAt(urls ...string) string {
	return testpki.SelfSigned(publishedAt(testpki.Spec{CommonName: "root", CA: true, Key: root.Key}, urls...)).CertPEM
}

// publisher serves files. /hang never answers, and /endless never stops.
type publisher struct {
	*httptest.Server
	files sync.Map
}

func publish(t *testing.T) *publisher {
	p := new(publisher)
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch text, ok := p.files.Load(r.URL.Path); {
		case ok:
			_, _ = io.WriteString(w, text.(string)) // The client reports what it missed.
		case r.URL.Path == "/hang":
			<-r.Context().Done()
		case r.URL.Path == "/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<16))
			}
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(p.Close)
	return p
}

func (s *server) run() {
	var wg sync.WaitGroup
	wg.Go(func() { s.Run(s.t.Context()) })
	s.t.Cleanup(wg.Wait)
}

// comesTo waits until a client is refused for the reason, or with "" accepted.
func (s *server) comesTo(cert *testpki.Cert, why string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		_, err := s.handshake(client(cert))
		if (err == nil) == (why == "") && (err == nil || strings.Contains(err.Error(), why)) {
			return nil
		}
		return errors.Join(errors.New("still waiting for the outcome "+why), err)
	})
}

func TestClientsFailUntilFirstDownload(t *testing.T) {
	p := publish(t)
	s := serve(t, required, rootAt("ldap://ca.test/root", p.URL+"/absent", p.URL+"/root"), "")
	s.refuses(client(alice), noList)
	s.run()
	testkit.Eventually(t, func() error {
		if s.logs.FilterMessageSnippet("Cannot download").Len() == 0 {
			return errors.New("no failure was logged")
		}
		return nil
	})
	s.refuses(client(alice), noList)

	p.files.Store("/root", root.CRLPEM(bob))
	s.comesTo(alice, "")
	s.refuses(client(bob), revoked)
}

func TestListIsRefreshedByItsNextUpdate(t *testing.T) {
	p := publish(t)
	s := serve(t, required, rootAt(p.URL+"/root"), "")
	// A stopped clock keeps a list with a second to live current on any machine.
	now := time.Now().Truncate(time.Second)
	s.now = func() time.Time { return now }
	p.files.Store("/root", string(root.CRL(now.Add(time.Second))))
	s.run()
	s.comesTo(bob, "")
	p.files.Store("/root", root.CRLPEM(bob))
	s.comesTo(bob, revoked)
}

func TestOneCAHoldsBackNoOther(t *testing.T) {
	p := publish(t)
	stuck := testpki.SelfSigned(publishedAt(testpki.Spec{CommonName: "stuck", CA: true}, p.URL+"/hang"))
	s := serve(t, required, stuck.CertPEM, "")
	s.run()

	p.files.Store("/root", root.CRLPEM())
	must(0, s.replace(s.config.CAFile, stuck.CertPEM+rootAt(p.URL+"/root")+foreign.CertPEM))
	s.comesTo(alice, "")
	s.refuses(client(stuck.Issue("dave")), noList)
	s.refuses(client(mallory), noList)

	p.files.Store("/root", root.CRLPEM(alice))
	must(0, s.replace(s.config.CAFile, rootAt(p.URL+"/root")))
	s.comesTo(alice, revoked)

	must(0, s.replace(s.config.CAFile, foreign.CertPEM))
	s.accepts(client(mallory))
}

func TestFileReplacesDownloads(t *testing.T) {
	p := publish(t)
	p.files.Store("/root", root.CRLPEM(alice))
	s := serve(t, required, rootAt(p.URL+"/root"), root.CRLPEM(bob))
	s.Run(t.Context())
	s.accepts(client(alice))
	s.refuses(client(bob), revoked)
}

func TestBadDownloadKeepsTheOldList(t *testing.T) {
	p := publish(t)
	s := serve(t, required, rootAt(p.URL+"/root"), "")
	refresh := func(text string) error {
		p.files.Store("/root", text)
		_, err := s.refresh(t.Context(), p.Client(), s.bundle.sources[0])
		return err
	}
	must(0, refresh(root.CRLPEM(bob)))
	for _, c := range []struct{ text, want string }{
		{"<html>Sign in</html>", "not a CRL"},
		{string(root.CRL(time.Now().Add(-time.Second))), "expired at"},
		{testpki.NewCA("root").CRLPEM(), "not signed by that CA"},
		{list(func(*x509.RevocationList) {}), "as recent as"},
		{foreign.CRLPEM(), "as recent as"},
	} {
		if err := refresh(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		s.accepts(client(alice))
		s.refuses(client(bob), revoked)
	}
}

func TestDownloadRefuses(t *testing.T) {
	p := publish(t)
	for url, want := range map[string]string{
		p.URL + "/endless":                         "larger than 16 MiB",
		p.URL + "/absent":                          "status 404",
		strings.Replace(p.URL, "http", "https", 1): "only http:",
	} {
		if _, err := download(t.Context(), p.Client(), url); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}

func TestRefreshDelay(t *testing.T) {
	now := time.Now()
	for left, want := range map[time.Duration]time.Duration{
		0: time.Second, 40 * time.Second: 40 * time.Second, 90 * time.Second: time.Minute, 6 * time.Hour: 3 * time.Hour, 999 * time.Hour: 24 * time.Hour,
	} {
		if got := refreshDelay([]*revocationList{{}, {nextUpdate: now.Add(left)}}, now); got != want {
			t.Errorf("with %v left: got %v, want %v", left, got, want)
		}
	}
}
