package certs_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
	"github.com/zonerouter/zonerouter/tls/certs"
)

var (
	root         = testpki.NewCA("root")
	intermediate = root.Sign(testpki.Spec{CommonName: "intermediate", CA: true})
	leaf         = intermediate.Issue("Shop.Test", "*.shop.test")
	other        = testpki.NewCA("other")
	rsaRoot      = testpki.SelfSigned(testpki.Spec{CommonName: "rsa", CA: true, RSA: true})
	rsaLeaf      = rsaRoot.Sign(testpki.Spec{CommonName: "rsa.test", Key: rsaRoot.Key})
	edLeaf       = root.Sign(testpki.Spec{CommonName: "ed.test", Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))})
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func block(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// The last byte of the object identifiers of RSA signatures.
const md2, md5, sha1 = 2, 4, 5

// labelledAs changes the hash that an RSA certificate says it was signed with.
func labelledAs(c *testpki.Cert, hash byte) string {
	const pkcs1 = "\x2a\x86\x48\x86\xf7\x0d\x01\x01"
	return block("CERTIFICATE", bytes.ReplaceAll(c.X509.Raw, []byte(pkcs1+"\x0b"), append([]byte(pkcs1), hash)))
}

func input(certificate, key, ca string) certs.Input {
	return certs.Input{Certificate: certificate, Key: key, CACertificate: ca}
}

func edited(edit func(*x509.Certificate)) certs.Input {
	c := root.Sign(testpki.Spec{CommonName: "shop.test", Edit: edit})
	return input(c.CertPEM, c.KeyPEM, root.CertPEM)
}

func TestValidateAccepts(t *testing.T) {
	sec1 := must(x509.MarshalECPrivateKey(leaf.Key.(*ecdsa.PrivateKey)))
	pkcs1 := x509.MarshalPKCS1PrivateKey(rsaLeaf.Key.(*rsa.PrivateKey))
	for title, c := range map[string]struct {
		in     certs.Input
		length int
	}{
		"nothing":                    {certs.Input{}, 0},
		"a key alone":                {input("", leaf.KeyPEM, ""), 0},
		"a CA alone":                 {input("", "", root.CertPEM), 0},
		"no CA, so no trust":         {input(leaf.CertPEM, leaf.KeyPEM, ""), 1},
		"an intermediate as the CA":  {input(leaf.CertPEM, leaf.KeyPEM, intermediate.CertPEM), 2},
		"a whole chain as the CA":    {input(leaf.CertPEM, leaf.KeyPEM, intermediate.CertPEM+root.CertPEM), 3},
		"a bundle":                   {input(leaf.CertPEM+intermediate.CertPEM, leaf.KeyPEM, ""), 2},
		"the key inside comes first": {input(leaf.KeyPEM+leaf.CertPEM, other.KeyPEM, ""), 1},
		"SEC 1 with its parameters":  {input(leaf.CertPEM, block("EC PARAMETERS", []byte{6, 0})+block("EC PRIVATE KEY", sec1), ""), 1},
		"PKCS 1":                     {input(rsaLeaf.CertPEM, block("RSA PRIVATE KEY", pkcs1), ""), 1},
		"a mislabelled key":          {input(rsaLeaf.CertPEM, block("ECDSA PRIVATE KEY", pkcs1), ""), 1},
		"a self-signed SHA-1 root":   {input(rsaLeaf.CertPEM, rsaLeaf.KeyPEM, labelledAs(rsaRoot, sha1)), 2},
		"a self-signed MD2 root":     {input(rsaLeaf.CertPEM, rsaLeaf.KeyPEM, labelledAs(rsaRoot, md2)), 2},
		"expired":                    {edited(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }), 2},
		"not yet valid":              {edited(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }), 2},
	} {
		chain, err := certs.Validate(c.in)
		if err != nil || (chain == nil) != (c.length == 0) || chain != nil && len(chain.TLS.Certificate) != c.length {
			t.Errorf("%s: got %v, %v; want a chain of %d", title, chain != nil, err, c.length)
		}
	}
}

func TestValidateRejects(t *testing.T) {
	public := block("PUBLIC KEY", leaf.X509.RawSubjectPublicKeyInfo)
	legacyEncrypted := strings.Replace(leaf.KeyPEM, "-----\n", "-----\nProc-Type: 4,ENCRYPTED\n\n", 1)
	keyLine := strings.Split(leaf.KeyPEM, "\n")[1]
	const servable, unservable = true, false
	for _, c := range []struct {
		in   certs.Input
		want string
		// parses says whether it is served when extended validation is off.
		parses bool
	}{
		{input("not PEM", "not PEM", ""), "certificate: holds no PEM certificate", unservable},
		{input(leaf.KeyPEM, "", ""), "certificate: holds no PEM certificate", unservable},
		{input(leaf.CertPEM, leaf.KeyPEM, "\n"), "caCertificate: holds no PEM certificate", unservable},
		{input(strings.ReplaceAll(leaf.CertPEM, "\n", " "), leaf.KeyPEM, ""), "missing its line breaks", unservable},
		{input(leaf.CertPEM, strings.ReplaceAll("\n"+leaf.KeyPEM, "\n", "\n  "), ""), "a block of spec.tls.key is unreadable", unservable},
		{input(leaf.CertPEM+block("CERTIFICATE", []byte("x")), leaf.KeyPEM, ""), "certificate: block 2 is not a valid certificate", unservable},
		{input(leaf.CertPEM, "", ""), "key: no private key", unservable},
		{input(leaf.CertPEM, other.KeyPEM+leaf.KeyPEM, ""), "key: the private key does not match", unservable},
		{input(leaf.CertPEM, rsaLeaf.KeyPEM, ""), "key: the private key does not match", unservable},
		{input(intermediate.CertPEM+leaf.PEM(), leaf.KeyPEM, ""), "certificate: the private key does not match", unservable},
		{input(leaf.CertPEM, block("PRIVATE KEY", []byte("x")), ""), "key: block 1 is not a valid private key", unservable},
		{input(leaf.CertPEM, block("ENCRYPTED PRIVATE KEY", []byte("x")), ""), "key: block 1 is an encrypted key", unservable},
		{input(leaf.CertPEM, legacyEncrypted, ""), "key: block 1 is an encrypted key", unservable},
		{input(edLeaf.CertPEM, edLeaf.KeyPEM, ""), "key: block 1 is a key that is neither RSA nor ECDSA", servable},
		{input("", edLeaf.KeyPEM, ""), "neither RSA nor ECDSA", servable},
		{input(leaf.CertPEM+block("DH PARAMETERS", nil), leaf.KeyPEM, ""), `block 2 has the unsupported type "DH PARAMETERS"`, servable},
		{input(leaf.CertPEM, leaf.KeyPEM+block(keyLine, nil), ""), "key: block 2 has an unsupported type", servable},
		{input(leaf.CertPEM+public, leaf.KeyPEM, ""), "certificate: must not hold a public key", servable},
		{input(leaf.CertPEM, leaf.KeyPEM+public, ""), "key: must hold nothing but private keys", servable},
		{input(leaf.CertPEM, leaf.PEM(), ""), "key: must hold nothing but private keys", servable},
		{input("", block("RSA PUBLIC KEY", []byte("x")), ""), "key: block 1 is not a valid public key", servable},
		{input(labelledAs(rsaLeaf, sha1), rsaLeaf.KeyPEM, ""), "certificate: block 1 is a certificate signed with SHA-1", servable},
		{input("", "", labelledAs(rsaLeaf, md5)), "caCertificate: block 1 is a certificate signed with MD5", servable},
		{input("", "", labelledAs(rsaLeaf, md2)), "signed with MD2", servable},
		{input(leaf.CertPEM, leaf.KeyPEM, other.CertPEM), "not signed by any CA in spec.tls.caCertificate", servable},
		{input(leaf.CertPEM+intermediate.CertPEM, leaf.KeyPEM, root.CertPEM), "not signed by any CA", servable},
		{edited(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }), "server authentication", servable},
		{input(leaf.CertPEM, other.KeyPEM, other.CertPEM), "caCertificate; spec.tls.key: the private key does not match", unservable},
	} {
		chain, err := certs.Validate(c.in)
		if chain != nil || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
			continue
		}
		if message := err.Error(); !strings.HasPrefix(message, "spec.tls.") || strings.Contains(message, keyLine[:20]) || strings.Contains(message, "\n") {
			t.Errorf("%q must be one line that names a field and none of its contents", message)
		}
		if _, err := certs.Parse(c.in); (err == nil) != c.parses {
			t.Errorf("%s: without extended validation: %v", c.want, err)
		}
	}
}

func TestChain(t *testing.T) {
	clean := must(certs.Validate(input(leaf.CertPEM, leaf.KeyPEM, intermediate.CertPEM)))
	if !slices.EqualFunc(clean.TLS.Certificate, leaf.TLS().Certificate, bytes.Equal) || !leaf.Key.(*ecdsa.PrivateKey).Equal(clean.TLS.PrivateKey) {
		t.Error("the chain or its key is not what was given")
	}
	if !slices.Equal(clean.Names, []string{"shop.test", "*.shop.test"}) || !clean.NotAfter.Equal(leaf.X509.NotAfter) {
		t.Errorf("got names %q, expiry %v", clean.Names, clean.NotAfter)
	}
	if got := must(certs.Validate(input(rsaLeaf.PEM(), "", ""))).Names; !slices.Equal(got, []string{"rsa.test"}) {
		t.Errorf("without DNS names: got %q, want the common name", got)
	}
	for title, text := range map[string]string{
		"CRLF":              strings.ReplaceAll(leaf.PEM(), "\n", "\r\n"),
		"a byte order mark": "\ufeff" + leaf.PEM(),
		"comments":          "Bag Attributes\n  friendlyName: shop\n" + leaf.KeyPEM + "subject=/CN=shop\n" + leaf.CertPEM,
		"no last line end":  strings.TrimSpace(leaf.PEM()),
	} {
		if chain, err := certs.Validate(input(text, "", "")); err != nil || chain.Digest != clean.Digest {
			t.Errorf("%s changed the result: %v", title, err)
		}
	}
	if must(certs.Validate(input(leaf.PEM()+intermediate.CertPEM, "", ""))).Digest == clean.Digest {
		t.Error("a longer certificate field has the same digest")
	}
}

func TestAuthority(t *testing.T) {
	both := must(certs.ValidateAuthority(root.CertPEM + intermediate.CertPEM))
	if _, err := leaf.X509.Verify(x509.VerifyOptions{Roots: both.Pool}); err != nil {
		t.Error(err)
	}
	if must(certs.ValidateAuthority(intermediate.CertPEM+"# again\n"+root.CertPEM+root.CertPEM)).Digest != both.Digest {
		t.Error("the same set has another digest")
	}
	if must(certs.ValidateAuthority(root.CertPEM)).Digest == both.Digest {
		t.Error("another set has the same digest")
	}
	if a, err := certs.ValidateAuthority(""); a != nil || err != nil {
		t.Errorf("empty text: got %v, %v", a, err)
	}
	weak := root.CertPEM + labelledAs(rsaLeaf, sha1)
	for _, text := range []string{"not PEM", root.KeyPEM, weak} {
		if a, err := certs.ValidateAuthority(text); a != nil || err == nil || !strings.HasPrefix(err.Error(), "spec.tls.destinationCACertificate: ") {
			t.Errorf("%.30q: got %v", text, err)
		}
	}
	if _, err := certs.ParseAuthority("ca.crt", weak); err != nil {
		t.Errorf("without extended validation: %v", err)
	}
}

func FuzzValidate(f *testing.F) {
	f.Add(leaf.CertPEM, leaf.KeyPEM, intermediate.CertPEM)
	f.Add(labelledAs(rsaLeaf, md2), edLeaf.KeyPEM, "")
	f.Fuzz(func(t *testing.T, certificate, key, ca string) {
		strict, err := certs.Validate(input(certificate, key, ca))
		lenient, lenientErr := certs.Parse(input(certificate, key, ca))
		switch {
		case err != nil && strings.ContainsAny(err.Error(), "\r\n"):
			t.Errorf("%q is not one line", err)
		case err == nil && lenientErr != nil:
			t.Errorf("valid, yet not servable: %v", lenientErr)
		case err == nil && (strict == nil) != (certificate == ""):
			t.Error("a certificate was dropped without an error")
		case strict != nil && strict.Digest != lenient.Digest:
			t.Error("Validate and Parse serve different certificates")
		}
	})
}

func BenchmarkValidate(b *testing.B) {
	for name, in := range map[string]certs.Input{
		"ECDSA": input(leaf.CertPEM, leaf.KeyPEM, intermediate.CertPEM),
		"RSA":   input(rsaLeaf.CertPEM, rsaLeaf.KeyPEM, rsaRoot.CertPEM),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(certs.Validate(in))
			}
		})
	}
}
