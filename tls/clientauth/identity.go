package clientauth

import (
	"cmp"
	"crypto/sha1"
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

// Identity is what a handshake established about a client.
type Identity struct {
	// Allowed is false if there is a filter, and the subject fails it or there
	// is no certificate. Such a client's requests should get 403.
	Allowed bool
	// Headers are the X-SSL-* headers, to be set on each request in place of any
	// that the client sent. Without a certificate most are empty. The caller
	// must not modify them.
	Headers []Header
	// DER is the client's certificate, or nil.
	DER []byte
}

// Header is a request header. Name is in lower case. Value holds no control
// byte, and no blank at either end: these are written as %XX.
type Header struct{ Name, Value string }

// details are the parts of a certificate that headers give.
type details struct{ subject, issuer, commonName, serial, sha1, version, notBefore, notAfter, der string }

func (d details) headers() []Header {
	return []Header{
		{"x-ssl", "1"},
		// OpenSSL's code for "no error", which it gives without a certificate too.
		{"x-ssl-client-verify", "0"},
		{"x-ssl-client-dn", headerValue(d.subject)},
		{"x-ssl-client-cn", headerValue(d.commonName)},
		{"x-ssl-issuer", headerValue(d.issuer)},
		{"x-ssl-client-serial", d.serial},
		{"x-ssl-client-sha1", d.sha1},
		{"x-ssl-client-version", d.version},
		{"x-ssl-client-notbefore", d.notBefore},
		{"x-ssl-client-notafter", d.notAfter},
		{"x-ssl-client-der", d.der},
	}
}

var anonymousHeaders = details{}.headers()

// Identify describes the client of a completed handshake. Call it once for each
// connection, and keep the result.
func (v *Verifier) Identify(state tls.ConnectionState) Identity {
	if v == nil {
		return Identity{Allowed: true}
	}
	if len(state.VerifiedChains) == 0 {
		return Identity{Allowed: v.allows == nil, Headers: anonymousHeaders}
	}
	const utcTime = "060102150405Z"
	cert := state.VerifiedChains[0][0]
	d := details{
		subject:    oneLine(cert.Subject),
		issuer:     oneLine(cert.Issuer),
		commonName: firstCommonName(cert.Subject),
		serial:     cmp.Or(fmt.Sprintf("%X", cert.SerialNumber.Bytes()), "00"),
		sha1:       fmt.Sprintf("%X", sha1.Sum(cert.Raw)),
		version:    strconv.Itoa(cert.Version),
		notBefore:  cert.NotBefore.UTC().Format(utcTime),
		notAfter:   cert.NotAfter.UTC().Format(utcTime),
		der:        base64.StdEncoding.EncodeToString(cert.Raw),
	}
	return Identity{Allowed: v.allows == nil || v.allows(d.subject), Headers: d.headers(), DER: cert.Raw}
}

// shortNames are OpenSSL's names for the attributes of a subject.
var shortNames = map[string]string{
	"2.5.4.3": "CN", "2.5.4.4": "SN", "2.5.4.5": "serialNumber", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST",
	"2.5.4.9": "street", "2.5.4.10": "O", "2.5.4.11": "OU", "2.5.4.12": "title", "2.5.4.13": "description",
	"2.5.4.15": "businessCategory", "2.5.4.16": "postalAddress", "2.5.4.17": "postalCode", "2.5.4.18": "postOfficeBox",
	"2.5.4.20": "telephoneNumber", "2.5.4.41": "name", "2.5.4.42": "GN", "2.5.4.43": "initials",
	"2.5.4.44": "generationQualifier", "2.5.4.45": "x500UniqueIdentifier", "2.5.4.46": "dnQualifier",
	"2.5.4.54": "dmdName", "2.5.4.65": "pseudonym", "2.5.4.72": "role", "2.5.4.97": "organizationIdentifier",

	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.3": "mail", "0.9.2342.19200300.100.1.25": "DC",

	"1.2.840.113549.1.9.1": "emailAddress", "1.2.840.113549.1.9.2": "unstructuredName", "1.2.840.113549.1.9.8": "unstructuredAddress",

	"1.3.6.1.4.1.311.60.2.1.1": "jurisdictionL", "1.3.6.1.4.1.311.60.2.1.2": "jurisdictionST", "1.3.6.1.4.1.311.60.2.1.3": "jurisdictionC",
}

// oneLine writes a name as HAProxy does: in the certificate's order, unescaped.
func oneLine(name pkix.Name) string {
	var line strings.Builder
	for _, attribute := range name.Names {
		oid := attribute.Type.String()
		fmt.Fprintf(&line, "/%s=%v", cmp.Or(shortNames[oid], oid), attribute.Value)
	}
	return line.String()
}

// firstCommonName differs from name.CommonName, which is the last.
func firstCommonName(name pkix.Name) string {
	for _, attribute := range name.Names {
		if shortNames[attribute.Type.String()] == "CN" {
			return fmt.Sprint(attribute.Value)
		}
	}
	return ""
}

// headerValue escapes outer blanks too, since a pod would trim them, and take
// "admin " for "admin".
func headerValue(text string) string {
	var value strings.Builder
	for i, c := range []byte(text) {
		if c < ' ' || c == 0x7f || c == ' ' && (i == 0 || i == len(text)-1) {
			fmt.Fprintf(&value, "%%%02X", c)
		} else {
			value.WriteByte(c)
		}
	}
	return value.String()
}
