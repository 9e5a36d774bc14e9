//go:build e2e

// Package tls_test meets the router with OpenSSL as its client, and with HAProxy
// as the load balancer in front.
package tls_test

import (
	"crypto/tls"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/tls/profile"
)

// offered returns the IANA names of the ciphers that the router takes a list to mean.
func offered(t *testing.T, list string) (names []string) {
	t.Helper()
	p, err := profile.Parse(profile.Config{Ciphers: list})
	if err != nil {
		t.Fatal(err)
	}
	var config tls.Config
	p.Apply(&config)
	for _, id := range config.CipherSuites {
		names = append(names, tls.CipherSuiteName(id))
	}
	return names
}

// selected maps the IANA names of the ciphers that OpenSSL takes a list to mean
// to OpenSSL's own names.
func selected(t *testing.T, list string) map[string]string {
	t.Helper()
	output, err := exec.Command(testkit.Tool(t, "openssl"), "ciphers", "-stdname", list).CombinedOutput()
	if err != nil {
		t.Fatalf("openssl ciphers %s: %v\n%s", list, err, output)
	}
	names := map[string]string{}
	for line := range strings.Lines(string(output)) {
		fields := strings.Fields(line)
		names[fields[0]] = fields[2]
	}
	return names
}

func TestCipherListsMeanWhatTheyDoToOpenSSL(t *testing.T) {
	ours, common := offered(t, "ALL"), selected(t, "ALL")
	maps.DeleteFunc(common, func(name, _ string) bool { return !slices.Contains(ours, name) })
	if len(common) < 15 {
		t.Fatalf("only %v are in common with OpenSSL", common)
	}
	lists := strings.Fields(`DEFAULT HIGH ECDHE EECDH ECDH kECDHE kEECDH aECDSA ECDSA aRSA RSA kRSA
		AES AES128 AES256 AESGCM CHACHA20 CBC SHA1 SHA SHA256 SHA384 TLSv1.2 TLSv1 TLSv1.0 SSLv3
		EECDH+AESGCM:EDH+AESGCM:AES256+EECDH HIGH:!aNULL:!MD5:!kRSA:@STRENGTH
		ALL:-SHA1:AES128-SHA:+RSA ALL:!SHA1:AES128-SHA ECDHE+aRSA+AES128,CHACHA20`)
	for _, list := range slices.AppendSeq(lists, maps.Values(common)) {
		got, want := offered(t, list), selected(t, list)
		for name := range common {
			if _, listed := want[name]; listed != slices.Contains(got, name) {
				t.Errorf("%s: OpenSSL selects %s: %v; the router differs", list, name, listed)
			}
		}
	}
}
