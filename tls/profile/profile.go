// Package profile reads TLS versions, ciphers and key exchange groups as
// OpenShift's router is given them, and applies them to a [tls.Config].
//
// The names are OpenSSL's, and crypto/tls can do less than OpenSSL. A name that
// it lacks is skipped with a warning; it is an error only if no handshake could
// succeed. crypto/tls also chooses its own order of preference, and always
// offers its three TLS 1.3 suites.
package profile

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
)

// Config holds the settings of a port. Messages call each by the
// router's variable, given here. An empty one means its default.
type Config struct {
	// MinVersion (SSL_MIN_VERSION) is like "TLSv1.2", the default, or "VersionTLS12".
	MinVersion string
	// MaxVersion (SSL_MAX_VERSION) defaults to the newest.
	MaxVersion string
	// Ciphers (ROUTER_CIPHERS) is for versions up to TLS 1.2: "modern",
	// "intermediate" (the default), "old", or a list in OpenSSL's or IANA's names.
	Ciphers string
	// CipherSuites (ROUTER_CIPHERSUITES) lists TLS 1.3 suites. As they cannot be
	// restricted, it only gives warnings.
	CipherSuites string
	// Curves (ROUTER_CURVES) lists key exchange groups.
	Curves string
	// Prefix replaces the SSL_ or ROUTER_ of those names in messages.
	Prefix string
}

// Profile is a checked set of versions, ciphers and groups.
type Profile struct {
	// Warnings says, a line each, what was asked for but will not be done.
	Warnings []string

	min, max uint16
	ciphers  []uint16
	curves   []tls.CurveID
}

// setting is a value with the name that messages call it by.
type setting struct{ name, value string }

func (s setting) String() string { return fmt.Sprintf("%s %q", s.name, s.value) }

// list splits the value at any of the separators that OpenSSL and Kubernetes use.
func (s setting) list() []string {
	return strings.FieldsFunc(s.value, func(r rune) bool { return strings.ContainsRune(":,;/ \t\r\n", r) })
}

// Parse checks the settings.
func Parse(c Config) (*Profile, error) {
	named := func(stockPrefix, name, value string) setting {
		return setting{cmp.Or(c.Prefix, stockPrefix) + name, value}
	}
	p := new(Profile)
	ciphers := named("ROUTER_", "CIPHERS", cmp.Or(strings.TrimSpace(c.Ciphers), "intermediate"))
	p.setCiphers(ciphers)
	err := p.complete(named("SSL_", "MIN_VERSION", c.MinVersion), named("SSL_", "MAX_VERSION", c.MaxVersion),
		named("ROUTER_", "CURVES", c.Curves), ciphers)
	if err != nil {
		return nil, err
	}
	p.checkSuites(named("ROUTER_", "CIPHERSUITES", c.CipherSuites))
	return p, nil
}

// Apply sets the versions, cipher suites and groups of config.
func (p *Profile) Apply(config *tls.Config) {
	config.MinVersion, config.MaxVersion = p.min, p.max
	config.CipherSuites = slices.Clone(p.ciphers)
	config.CurvePreferences = slices.Clone(p.curves)
}

// complete sets the versions and groups, and drops versions that have no cipher.
func (p *Profile) complete(minimum, maximum, curves, ciphers setting) (err error) {
	if p.min, err = p.version(minimum, tls.VersionTLS12); err != nil {
		return err
	}
	if p.max, err = p.version(maximum, tls.VersionTLS13); err != nil {
		return err
	}
	if p.min > p.max {
		return fmt.Errorf("%v is below the minimum version, %s; lower %s too", maximum, tls.VersionName(p.min), minimum.name)
	}
	if err := p.setCurves(curves); err != nil {
		return err
	}

	asked := p.min
	for p.min <= p.max && !p.hasCipher(p.min) {
		p.min++
	}
	if p.min > p.max {
		return fmt.Errorf("%v leaves no cipher that works with %s and the groups of %s; expected one such as ECDHE-RSA-AES128-GCM-SHA256",
			ciphers, tls.VersionName(p.max), curves.name)
	}
	if p.min != asked {
		p.warn("%s and %s leave no cipher for %s, so the lowest version is %s",
			ciphers.name, curves.name, tls.VersionName(asked), tls.VersionName(p.min))
	}
	return nil
}

var versions = map[string]uint16{
	"tlsv1": tls.VersionTLS10, "tlsv1.0": tls.VersionTLS10, "versiontls10": tls.VersionTLS10,
	"tlsv1.1": tls.VersionTLS11, "versiontls11": tls.VersionTLS11,
	"tlsv1.2": tls.VersionTLS12, "versiontls12": tls.VersionTLS12,
	"tlsv1.3": tls.VersionTLS13, "versiontls13": tls.VersionTLS13,
}

func (p *Profile) version(s setting, fallback uint16) (uint16, error) {
	name := strings.ToLower(strings.TrimSpace(s.value))
	if name == "" {
		return fallback, nil
	}
	if name == "sslv3" {
		p.warn("%v is not supported, and counts as TLSv1.0", s)
		return tls.VersionTLS10, nil
	}
	if version, ok := versions[name]; ok {
		return version, nil
	}
	return 0, fmt.Errorf("%v is not a TLS version; expected TLSv1.0 to TLSv1.3, or VersionTLS10 to VersionTLS13", s)
}

func (p *Profile) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func (p *Profile) warnSkipped(s setting, names []string) {
	if len(names) > 0 {
		p.warn("%s: skipped as unknown or not supported: %s", s.name, strings.Join(names, ", "))
	}
}
