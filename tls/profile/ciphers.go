package profile

import (
	"crypto/tls"
	"slices"
	"strings"
)

// cipher is a cipher suite for versions up to TLS 1.2.
type cipher struct {
	id uint16
	// name is OpenSSL's.
	name string
	// aliases are the keywords of openssl-ciphers(1) that select it.
	aliases string
}

// Aliases by key exchange, by encryption, and by the version that brought a cipher.
const (
	ecdhe      = "ALL DEFAULT ECDHE EECDH ECDH kECDHE kEECDH "
	ecdheECDSA = ecdhe + "aECDSA ECDSA "
	ecdheRSA   = ecdhe + "aRSA "
	staticRSA  = "ALL DEFAULT RSA kRSA aRSA "

	aes128    = "HIGH AES AES128 "
	aes256    = "HIGH AES AES256 "
	gcm       = "AESGCM TLSv1.2"
	chacha20  = "HIGH CHACHA20 TLSv1.2"
	tripleDES = "MEDIUM 3DES "

	cbcSHA256 = "CBC SHA256 TLSv1.2"
	cbcSHA1   = "CBC SHA1 SHA TLSv1 TLSv1.0"
	cbcSSL3   = "CBC SHA1 SHA SSLv3"
)

// allCiphers is what crypto/tls implements, less RC4 (RFC 7465).
var allCiphers = []cipher{
	{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, "ECDHE-ECDSA-AES128-GCM-SHA256", ecdheECDSA + aes128 + gcm},
	{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, "ECDHE-RSA-AES128-GCM-SHA256", ecdheRSA + aes128 + gcm},
	{tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, "ECDHE-ECDSA-AES256-GCM-SHA384", ecdheECDSA + aes256 + gcm},
	{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, "ECDHE-RSA-AES256-GCM-SHA384", ecdheRSA + aes256 + gcm},
	{tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-ECDSA-CHACHA20-POLY1305", ecdheECDSA + chacha20},
	{tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-RSA-CHACHA20-POLY1305", ecdheRSA + chacha20},
	{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256, "ECDHE-ECDSA-AES128-SHA256", ecdheECDSA + aes128 + cbcSHA256},
	{tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256, "ECDHE-RSA-AES128-SHA256", ecdheRSA + aes128 + cbcSHA256},
	{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA, "ECDHE-ECDSA-AES128-SHA", ecdheECDSA + aes128 + cbcSHA1},
	{tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA, "ECDHE-RSA-AES128-SHA", ecdheRSA + aes128 + cbcSHA1},
	{tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA, "ECDHE-ECDSA-AES256-SHA", ecdheECDSA + aes256 + cbcSHA1},
	{tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA, "ECDHE-RSA-AES256-SHA", ecdheRSA + aes256 + cbcSHA1},
	{tls.TLS_RSA_WITH_AES_128_GCM_SHA256, "AES128-GCM-SHA256", staticRSA + aes128 + gcm},
	{tls.TLS_RSA_WITH_AES_256_GCM_SHA384, "AES256-GCM-SHA384", staticRSA + aes256 + gcm},
	{tls.TLS_RSA_WITH_AES_128_CBC_SHA256, "AES128-SHA256", staticRSA + aes128 + cbcSHA256},
	{tls.TLS_RSA_WITH_AES_128_CBC_SHA, "AES128-SHA", staticRSA + aes128 + cbcSSL3},
	{tls.TLS_RSA_WITH_AES_256_CBC_SHA, "AES256-SHA", staticRSA + aes256 + cbcSSL3},
	{tls.TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA, "ECDHE-RSA-DES-CBC3-SHA", ecdheRSA + tripleDES + cbcSHA1},
	{tls.TLS_RSA_WITH_3DES_EDE_CBC_SHA, "DES-CBC3-SHA", staticRSA + tripleDES + cbcSSL3},
}

// namedLists are the stock router's profiles, as far as crypto/tls has their
// ciphers. It has none of those that make "old" wider than "intermediate".
var namedLists = map[string]string{"modern": "ECDHE:!SHA1", "intermediate": "ALL", "old": "ALL"}

var suitesTLS13 = []string{"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"}

// is reports whether a word of a cipher list selects c. Words joined by "+"
// select what all of them do.
func (c cipher) is(word string) bool {
	// Go and Kubernetes once named the ChaCha20 suites without their hash.
	if iana := tls.CipherSuiteName(c.id); word == c.name || word == iana || strings.HasSuffix(word, "_POLY1305") && word+"_SHA256" == iana {
		return true
	}
	aliases := strings.Fields(c.aliases)
	if slices.Contains(aliases, "3DES") && word == "DEFAULT" {
		return false
	}
	for alias := range strings.SplitSeq(word, "+") {
		if !slices.Contains(aliases, alias) {
			return false
		}
	}
	return true
}

// setCiphers evaluates a list by the rules of openssl-ciphers(1), leaving out
// those that only change the order.
func (p *Profile) setCiphers(s setting) {
	if list, ok := namedLists[s.value]; ok {
		s.value = list
	}
	var skipped []string
	enabled, banned := map[uint16]bool{}, map[uint16]bool{}
	for _, item := range s.list() {
		word, command, _ := strings.Cut(item, "@")
		if command != "" && command != "STRENGTH" {
			skipped = append(skipped, "@"+command)
		}
		if word == "" || word[0] == '+' || slices.Contains(suitesTLS13, word) {
			continue
		}
		operator, known := word[0], false
		word = strings.TrimLeft(word, "!-")
		for _, c := range allCiphers {
			if c.is(word) {
				known = true
				banned[c.id] = banned[c.id] || operator == '!'
				enabled[c.id] = operator != '-' && !banned[c.id]
			}
		}
		// To exclude what is never offered loses nothing.
		if !known && operator != '!' && operator != '-' {
			skipped = append(skipped, word)
		}
	}
	p.warnSkipped(s, skipped)

	p.ciphers = []uint16{}
	for _, c := range allCiphers {
		if enabled[c.id] {
			p.ciphers = append(p.ciphers, c.id)
		}
	}
}

// hasCipher reports whether some handshake of the version could succeed.
func (p *Profile) hasCipher(version uint16) bool {
	classical := slices.ContainsFunc(p.curves, isClassical)
	return version == tls.VersionTLS13 || slices.ContainsFunc(allCiphers, func(c cipher) bool {
		return slices.Contains(p.ciphers, c.id) && (version == tls.VersionTLS12 || !c.is("TLSv1.2")) && (classical || c.is("kRSA"))
	})
}

// checkSuites warns where a list of TLS 1.3 suites differs from what is offered.
func (p *Profile) checkSuites(s setting) {
	listed := s.list()
	if len(listed) == 0 || p.max < tls.VersionTLS13 {
		return
	}
	p.warnSkipped(s, without(listed, suitesTLS13))
	if unlisted := without(suitesTLS13, listed); len(unlisted) > 0 {
		p.warn("%s: TLS 1.3 suites cannot be restricted; still offered: %s", s.name, strings.Join(unlisted, ", "))
	}
}

func without(names, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}
