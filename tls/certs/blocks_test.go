package certs_test

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/tls/certs"
)

func TestNoBlockOfAFileIsLostInSilence(t *testing.T) {
	first, second := leaf.PEM(), intermediate.CertPEM
	line := strings.Count(first, "\n") + 1
	for title, c := range map[string]struct {
		text string
		line int
	}{
		"indented":               {first + "  " + strings.ReplaceAll(second, "\n", "\n  "), line},
		"cut short":              {first + second[:200], line},
		"cut short, then whole":  {first + second[:200] + "\n" + root.CertPEM, line},
		"on one line":            {first + strings.ReplaceAll(second, "\n", " "), line},
		"joined with a BOM":      {"\ufeff" + first + "\ufeff" + second, line},
		"joined without a break": {first + strings.TrimSpace(second) + root.CertPEM, line + strings.Count(second, "\n") - 1},
		"in a PKCS #7 bundle":    {first + block("PKCS7", intermediate.X509.Raw), line},
	} {
		_, fromText := certs.Source{Text: c.text}.Load()
		_, fromFile := certs.Source{Path: filepath.Join(folder(t, c.text), "tls.crt")}.Load()
		_, asBundle := certs.ParseAuthority("ca.crt", c.text)
		for _, err := range []error{fromText, fromFile, asBundle} {
			if want := "the block on line " + strconv.Itoa(c.line) + " is"; err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", title, err, want)
			}
		}
	}
	for title, text := range map[string]string{
		"as Notepad saves it": "\ufeff" + strings.ReplaceAll(strings.TrimSpace(first+second), "\n", "\r\n"),
		"with text between":   first + "subject=CN = intermediate\n\n" + second,
		"with a comment":      first + "# " + strings.ReplaceAll(root.CertPEM, "\n", "\n# ") + "\n" + second,
	} {
		if chain, err := (certs.Source{Text: text}).Load(); err != nil || len(chain.TLS.Certificate) != 2 {
			t.Errorf("%s: got %v", title, err)
		}
	}
}
