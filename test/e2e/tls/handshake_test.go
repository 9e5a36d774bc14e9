//go:build e2e

package tls_test

import (
	"bufio"
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// OpenSSL's words for the alerts of RFC 8446, section 6.
const (
	handshakeFailure    = "alert handshake failure"
	protocolVersion     = "alert protocol version"
	badCertificate      = "alert bad certificate"
	unknownCA           = "alert unknown ca"
	certificateRequired = "alert certificate required"
)

const tls11 = "-tls1_1 -cipher DEFAULT@SECLEVEL=0"

func TestDefaultProfile(t *testing.T) {
	s := startSite(t)
	s.expect("-verify_return_error -verify_hostname shop.apps.test -CAfile "+file(t, "ca.pem", serverCA.CertPEM), served, "New, TLSv1.3")
	s.expect("-tls1_2 -cipher ECDHE-RSA-CHACHA20-POLY1305", served, "Cipher is ECDHE-RSA-CHACHA20-POLY1305")
	s.expect("-tls1_2 -cipher AES128-SHA", served, "Cipher is AES128-SHA")
	s.expect("-tls1_2 -cipher ECDHE-RSA-AES256-SHA384", handshakeFailure)
	s.expect(tls11, protocolVersion)
	s.expect("-groups X448:P-521", served, "secp521r1")

	// A ClientHello of over 2 KB, in records of 512 bytes.
	protocols := "http/1.1"
	for range 200 {
		protocols += ",protocol-x"
	}
	s.expect("-max_send_frag 512 -alpn "+protocols, served)
	s.expect("-max_send_frag 512 -servername pass.apps.test -alpn "+protocols, served, "pod has TLS: true")
}

func TestConfiguredProfile(t *testing.T) {
	s := startSite(t, "SSL_MIN_VERSION=TLSv1.1", "SSL_MAX_VERSION=TLSv1.2", "ROUTER_CURVES=secp384r1",
		"ROUTER_CIPHERS=ECDHE-RSA-AES256-GCM-SHA384:ECDHE-RSA-AES128-SHA:DHE-RSA-AES256-GCM-SHA384")
	s.AwaitOutput("not supported: DHE-RSA-AES256-GCM-SHA384")
	s.expect("", served, "Cipher is ECDHE-RSA-AES256-GCM-SHA384", "secp384r1")
	s.expect(tls11, served, "Protocol  : TLSv1.1", "Cipher is ECDHE-RSA-AES128-SHA")
	s.expect("-tls1 -cipher DEFAULT@SECLEVEL=0", protocolVersion)
	s.expect("-tls1_3", protocolVersion)
	s.expect("-cipher ECDHE-RSA-AES128-GCM-SHA256", handshakeFailure)
	s.expect("-groups X25519", handshakeFailure)
}

func TestResumption(t *testing.T) {
	s := startSite(t)
	for _, version := range []string{"-tls1_2", "-tls1_3"} {
		session := filepath.Join(t.TempDir(), "session")
		s.expect(version+" -sess_out "+session, served, "New, TLS")
		s.expect(version+" -sess_in "+session, served, "Reused, TLS")
	}
}

func TestDefaultCertificateRotates(t *testing.T) {
	path := file(t, "default.pem", serverCert.PEM())
	s := startSite(t, "DEFAULT_CERTIFICATE_PATH="+path)
	s.expect("", served, "*.apps.test")
	testkit.WriteFile(t, path, serverCA.Sign(testpki.Spec{CommonName: "renewed"}).PEM())
	s.await("", served, "renewed")
}

// Go's client cannot ask for one. The router reads it while the connection is
// parked, and its reader has to write the answer.
func TestKeyUpdate(t *testing.T) {
	s := startSite(t)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	client := exec.CommandContext(ctx, testkit.Tool(t, "openssl"), "s_client", "-connect", s.HTTPS, "-servername", "shop.apps.test", "-tls1_3")
	input, err := client.StdinPipe()
	testkit.Must(t, err)
	output, err := client.StdoutPipe()
	testkit.Must(t, err)
	client.Stderr = client.Stdout
	testkit.Must(t, client.Start())
	defer client.Wait() //nolint:errcheck // It is killed.
	defer cancel()

	lines := bufio.NewScanner(output)
	say := func(text, answer string) {
		t.Helper()
		_, err := io.WriteString(input, text)
		testkit.Must(t, err)
		for lines.Scan() {
			if strings.Contains(lines.Text(), answer) {
				return
			}
		}
		t.Fatalf("%q got no %q", text, answer)
	}
	for _, command := range []string{"K", "k", "K"} { // the capital asks the router to update its keys too
		say(command+"\n", "KEYUPDATE")
		say("GET / HTTP/1.1\r\nHost: shop.apps.test\r\n\r\n", served)
	}
}

func TestSmallRecords(t *testing.T) {
	s := startSite(t)
	text := s.openssl("-tls1_2 -maxfraglen 512 -trace")
	testkit.Must(t, text.lacks(served, "pod has TLS"))
	lengths := regexp.MustCompile(`(?s)Received (?:TLS )?Record.*?Length = (\d+)`).FindAllStringSubmatch(string(text), -1)
	if len(lengths) == 0 {
		t.Fatalf("no record was traced:\n%s", text)
	}
	for _, length := range lengths {
		if n, _ := strconv.Atoi(length[1]); n > 512+24 { // with the overhead of AES-GCM
			t.Errorf("a record of %d bytes", n)
		}
	}
}

func TestOwnCertificateSuitsTheClient(t *testing.T) {
	s := startSite(t, "DEFAULT_CERTIFICATE_PATH=")
	s.expect("", served, "Peer signature type: ECDSA")
	s.expect("-sigalgs RSA-PSS+SHA256", served, "Peer signature type: RSA")
	s.expect("-tls1_2 -cipher ECDHE-RSA-AES128-GCM-SHA256", served)
	testkit.Must(t, transcript(s.Output()).lacks("RSA signatures", "OpenSSL 3"))
}
