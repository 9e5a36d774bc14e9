package profile_test

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/tls/profile"
)

// describe writes an outcome as "1.2-1.3, 6 ciphers, 5 groups", then any warnings.
func describe(p *profile.Profile, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	var c tls.Config
	p.Apply(&c)
	summary := fmt.Sprintf("%s-%s, %d ciphers, %d groups", tls.VersionName(c.MinVersion)[4:], tls.VersionName(c.MaxVersion)[4:], len(c.CipherSuites), len(c.CurvePreferences))
	return strings.Join(append([]string{summary}, p.Warnings...), "; ")
}

// What the ingress operator sends.
const (
	suites       = "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"
	groups       = "X25519MLKEM768:X25519:secp256r1:secp384r1"
	intermediate = "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384:" +
		"ECDHE-RSA-AES256-GCM-SHA384:ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-RSA-CHACHA20-POLY1305"
	old = intermediate + ":ECDHE-ECDSA-AES128-SHA256:ECDHE-RSA-AES128-SHA256:ECDHE-ECDSA-AES128-SHA:ECDHE-RSA-AES128-SHA:" +
		"ECDHE-ECDSA-AES256-SHA384:ECDHE-RSA-AES256-SHA384:ECDHE-ECDSA-AES256-SHA:ECDHE-RSA-AES256-SHA:" +
		"AES128-GCM-SHA256:AES256-GCM-SHA384:AES128-SHA256:AES256-SHA256:AES128-SHA:AES256-SHA:DES-CBC3-SHA"
)

func TestParse(t *testing.T) {
	const skipped = ": skipped as unknown or not supported: "
	for c, want := range map[profile.Config]string{
		{}:                    "1.2-1.3, 19 ciphers, 5 groups",
		{Ciphers: "modern\n"}: "1.2-1.3, 8 ciphers, 5 groups",
		{Ciphers: "old"}:      "1.2-1.3, 19 ciphers, 5 groups",
		{MinVersion: "TLSv1"}: "1.0-1.3, 19 ciphers, 5 groups",
		{MinVersion: "SSLv3"}: `1.0-1.3, 19 ciphers, 5 groups; SSL_MIN_VERSION "SSLv3" is not supported, and counts as TLSv1.0`,
		{Curves: "?*x25519/P-256:prime256v1:X448"}: "1.2-1.3, 19 ciphers, 2 groups; ROUTER_CURVES" + skipped + "X448",

		{MinVersion: "TLSv1.3", Ciphers: suites, CipherSuites: suites, Curves: groups}:       "1.3-1.3, 0 ciphers, 4 groups",
		{MinVersion: "TLSv1.2", Ciphers: intermediate, CipherSuites: suites, Curves: groups}: "1.2-1.3, 6 ciphers, 4 groups",
		{MinVersion: "TLSv1.1", Ciphers: old, CipherSuites: suites, Curves: groups}: "1.1-1.3, 18 ciphers, 4 groups; ROUTER_CIPHERS" +
			skipped + "ECDHE-ECDSA-AES256-SHA384, ECDHE-RSA-AES256-SHA384, AES256-SHA256",

		{CipherSuites: "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_AES_128_CCM_SHA256"}: "1.2-1.3, 19 ciphers, 5 groups; ROUTER_CIPHERSUITES" + skipped +
			"TLS_AES_128_CCM_SHA256; ROUTER_CIPHERSUITES: TLS 1.3 suites cannot be restricted; still offered: TLS_CHACHA20_POLY1305_SHA256",
		{MaxVersion: "TLSv1.2", CipherSuites: "TLS_AES_128_GCM_SHA256"}: "1.2-1.2, 19 ciphers, 5 groups",
		{Ciphers: "HIGH:!aNULL:!MD5:@STRENGTH:@SECLEVEL=2"}:             "1.2-1.3, 17 ciphers, 5 groups; ROUTER_CIPHERS" + skipped + "@SECLEVEL=2",

		{Ciphers: "RC4-SHA"}: "1.3-1.3, 0 ciphers, 5 groups; ROUTER_CIPHERS" + skipped +
			"RC4-SHA; ROUTER_CIPHERS and ROUTER_CURVES leave no cipher for TLS 1.2, so the lowest version is TLS 1.3",
		{Ciphers: "modern", MinVersion: "TLSv1.0"}: "1.2-1.3, 8 ciphers, 5 groups; " +
			"ROUTER_CIPHERS and ROUTER_CURVES leave no cipher for TLS 1.0, so the lowest version is TLS 1.2",
	} {
		if got := describe(profile.Parse(c)); got != want {
			t.Errorf("%+v:\n got %s\nwant %s", c, got, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for c, want := range map[profile.Config]string{
		{MinVersion: "1.2"}:     `SSL_MIN_VERSION "1.2" is not a TLS version; expected`,
		{MaxVersion: "TLSv1.4"}: `SSL_MAX_VERSION "TLSv1.4" is not a TLS version`,
		{MaxVersion: "TLSv1.1"}: `SSL_MAX_VERSION "TLSv1.1" is below the minimum version, TLS 1.2`,
		{Curves: "X448"}:        `ROUTER_CURVES "X448" names no supported group`,

		{MaxVersion: "TLSv1.2", Ciphers: "DHE-RSA-AES128-GCM-SHA256"}:        `ROUTER_CIPHERS "DHE-RSA-AES128-GCM-SHA256" leaves no cipher`,
		{MaxVersion: "TLSv1.2", Ciphers: "modern", Curves: "X25519MLKEM768"}: `ROUTER_CIPHERS "modern" leaves no cipher`,
	} {
		if got := describe(profile.Parse(c)); !strings.HasPrefix(got, "error: "+want) {
			t.Errorf("%+v:\n got %s\nwant %s", c, got, want)
		}
	}
}

func TestCipherListGrammar(t *testing.T) {
	const aes128, aes256 = tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384
	for list, want := range map[string][]uint16{
		"kRSA+AESGCM":                           {aes128, aes256},
		"AES256-GCM-SHA384, AES128-GCM-SHA256":  {aes128, aes256},
		"RSA+AESGCM:-AES128":                    {aes256},
		"RSA+AESGCM:-AES128:AES128-GCM-SHA256":  {aes128, aes256},
		"!AES128:RSA+AESGCM:AES128-GCM-SHA256":  {aes256},
		"AES128-GCM-SHA256:+AES256-GCM-SHA384":  {aes128},
		"DEFAULT:!ECDHE:!AES":                   {},
		"TLS_RSA_WITH_AES_128_GCM_SHA256:!:-:+": {aes128},
	} {
		p, err := profile.Parse(profile.Config{Ciphers: list})
		if err != nil {
			t.Fatal(err)
		}
		var config tls.Config
		if p.Apply(&config); !slices.Equal(config.CipherSuites, want) {
			t.Errorf("%s: got %x, want %x", list, config.CipherSuites, want)
		}
	}
}

func TestKubernetesSpellingsAndAPrefix(t *testing.T) {
	for c, want := range map[profile.Config]string{
		{MinVersion: "VersionTLS13", Ciphers: suites, Curves: "X25519,CurveP256"}:                 "1.3-1.3, 0 ciphers, 2 groups",
		{Ciphers: "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305:TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"}: "1.2-1.3, 2 ciphers, 5 groups",
		{MinVersion: "TLS12"}: `error: ROUTER_METRICS_TLS_MIN_VERSION "TLS12" is not a TLS version; ` +
			"expected TLSv1.0 to TLSv1.3, or VersionTLS10 to VersionTLS13",
	} {
		c.Prefix = "ROUTER_METRICS_TLS_"
		if got := describe(profile.Parse(c)); got != want {
			t.Errorf("%+v:\n got %s\nwant %s", c, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("TLSv1.1", "TLSv1.2", "EECDH+AESGCM:!SHA1:-RSA:+AES@STRENGTH", groups)
	f.Fuzz(func(t *testing.T, minimum, maximum, ciphers, curves string) {
		p, err := profile.Parse(profile.Config{MinVersion: minimum, MaxVersion: maximum, Ciphers: ciphers, CipherSuites: ciphers, Curves: curves})
		if err != nil {
			return
		}
		// An empty list would mean the defaults of crypto/tls, which nobody chose.
		var c tls.Config
		p.Apply(&c)
		if c.MinVersion > c.MaxVersion || len(c.CurvePreferences) == 0 || len(c.CipherSuites) == 0 && c.MinVersion < tls.VersionTLS13 {
			t.Errorf("got %s", describe(p, nil))
		}
	})
}
