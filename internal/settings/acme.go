package settings

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/mail"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/zonerouter/zonerouter/internal/grammar"
)

// LetsEncrypt is the default directory.
const LetsEncrypt = "https://acme-v02.api.letsencrypt.org/directory"

// ACME says whether certificates are obtained, and from whom.
type ACME struct {
	On                    bool
	Directory, CA, Email  string
	BindingID, BindingKey string
	// Challenges has at least one type.
	Challenges []string
	NewHosts   int
}

func (s *Settings) acmeRows() []row {
	a := &s.ACME
	return []row{
		{"acme", "ZONEROUTER_ACME", "false", boolean(&a.On),
			"Obtain and renew certificates: for the router's own routes, and for objects with zonerouter.io/acme. Accepts the CA's terms."},
		{"acme-directory", "ZONEROUTER_ACME_DIRECTORY", LetsEncrypt, parsed(&a.Directory, "URL", parseDirectory), "The CA's ACME directory."},
		{"acme-ca", "ZONEROUTER_ACME_CA", "", path(&a.CA), "File with the CAs that the directory's HTTPS chains to, instead of the system's."},
		{"acme-email", "ZONEROUTER_ACME_EMAIL", "", parsed(&a.Email, "ADDRESS", parseEmail), "Where the CA can reach the operator."},
		{"acme-eab-id", "ZONEROUTER_ACME_EAB_ID", "", text(&a.BindingID, "ID"), "Key ID of an external account binding, for a CA that demands one."},
		{"acme-eab-key", "ZONEROUTER_ACME_EAB_KEY", "", text(&a.BindingKey, "KEY").secret(), "Its HMAC key, in base64."},
		{"acme-challenges", "ZONEROUTER_ACME_CHALLENGES", "", list(&a.Challenges, "TYPES", parseChallenge),
			"Challenges to try, in order. By default http-01 and then tls-alpn-01."},
		{"acme-new-hosts", "ZONEROUTER_ACME_NEW_HOSTS", "20", integer(&a.NewHosts, "N", 1, 2000),
			"Hosts without a certificate that one namespace of a cluster may try in a week. Renewals are free."},
	}
}

var parseDirectory = grammar.Text("a URL that starts with https://, without a password", func(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Scheme == "https" && u.Host != "" && u.User == nil
})

var parseEmail = grammar.Text("an address such as ops@example.com", func(text string) bool {
	address, err := mail.ParseAddress(text)
	return err == nil && address.Address == text
})

func parseChallenge(text string) (string, error) {
	if text = strings.ToLower(text); text != "http-01" && text != "tls-alpn-01" {
		return "", errors.New("expected http-01 or tls-alpn-01")
	}
	return text, nil
}

// completeACME runs once the secrets have been read.
func (s *Settings) completeACME() error {
	a := &s.ACME
	if !a.On {
		for _, r := range s.acmeRows()[1:] {
			if s.entries[r.name].origin != "" {
				s.warn(r.name, "has no effect without --acme")
			}
		}
		return nil
	}
	a.BindingKey = strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(strings.TrimSpace(a.BindingKey))
	if _, err := base64.RawURLEncoding.DecodeString(a.BindingKey); err != nil {
		return fmt.Errorf("%s is not base64", s.origin("acme-eab-key"))
	}
	if (a.BindingID == "") != (a.BindingKey == "") {
		return fmt.Errorf("%s and %s go together; give both or neither", s.origin("acme-eab-id"), s.origin("acme-eab-key"))
	}
	if len(a.Challenges) == 0 {
		if a.Challenges = []string{"http-01", "tls-alpn-01"}; s.Listen.HTTPPort == Off {
			a.Challenges = []string{"tls-alpn-01", "http-01"}
		}
	}
	if !s.Standalone || s.State.Dir != "" {
		return nil
	}
	// Without a folder each start would order anew, and soon meet the CA's limits.
	if home := s.env["XDG_STATE_HOME"]; filepath.IsAbs(home) {
		s.State.Dir = filepath.Join(home, "zonerouter")
	} else if home := s.env["HOME"]; filepath.IsAbs(home) {
		s.State.Dir = filepath.Join(home, ".local", "state", "zonerouter")
	} else {
		return fmt.Errorf("%s needs a folder for its certificates, and HOME is not set; give --state-dir", s.origin("acme"))
	}
	return nil
}
