package accesslog

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// fetches are the sample fetches of %[...] that take no argument.
var fetches = map[string]variable{
	"src": variables["ci"], "src_port": variables["cp"],
	"dst": variables["fi"], "dst_port": variables["fp"],
	"fe_name": variables["f"], "be_name": variables["b"], "srv_name": variables["s"],
	"method": variables["HM"], "url": variables["HU"], "path": variables["HPO"],
	"capture.req.method": variables["HM"], "capture.req.uri": variables["HU"], "capture.req.ver": variables["HV"],
	"status": variables["ST"], "unique-id": variables["ID"], "hostname": variables["H"], "pid": variables["pid"],
	"trace-id":        text(func(r *record.Record) string { return r.Trace.Text() }),
	"ssl_fc_protocol": variables["sslv"], "ssl_fc_cipher": variables["sslc"],
	"ssl_fc_sni":  text(func(r *record.Record) string { return r.Conn.SNI }),
	"req.ssl_sni": text(func(r *record.Record) string { return r.Conn.SNI }),
	"ssl_fc":      flag(func(r *record.Record) bool { return r.Conn.Secure }),
	"ssl_c_used":  flag(func(r *record.Record) bool { return clientCertificate(r) != nil }),
	"ssl_fc_alpn": text(func(r *record.Record) string {
		state, _ := r.Conn.TLS()
		return state.NegotiatedProtocol
	}),
	"query": text(func(r *record.Record) string {
		_, query, _ := strings.Cut(r.Target, "?")
		return query
	}),
	"uuid": {render: appendUUID},
}

// converters append what they make of a value.
var converters = map[string]func(dst, value []byte) []byte{
	"lower":  func(dst, value []byte) []byte { return appendShifted(dst, value, 'A', 'a') },
	"upper":  func(dst, value []byte) []byte { return appendShifted(dst, value, 'a', 'A') },
	"base64": base64.StdEncoding.AppendEncode,
	"hex": func(dst, value []byte) []byte {
		for _, b := range value {
			dst = appendHex(dst, uint64(b), 2)
		}
		return dst
	},
	// Every value is encoded later, which leaves JSON only the backslash to fear.
	"json": func(dst, value []byte) []byte {
		for _, b := range value {
			if dst = append(dst, b); b == '\\' {
				dst = append(dst, b)
			}
		}
		return dst
	},
}

// compileExpression reads what stands in %[...]: a fetch and its converters.
func compileExpression(expression string) (variable, error) {
	name, argument, rest := cutCall(expression)
	v, err := compileFetch(name, argument)
	for rest != "" && err == nil {
		name, _, rest = cutCall(rest)
		convert, known := converters[name]
		if !known {
			return v, fmt.Errorf("the converter %q is not supported", name)
		}
		inner := v.render
		v.render = func(dst []byte, v view) []byte {
			start := len(dst)
			dst = inner(dst, v)
			end := len(dst)
			dst = convert(dst, dst[start:end])
			return append(dst[:start], dst[end:]...)
		}
	}
	v.kind = kindText
	return v, err
}

// cutCall splits "name(argument),rest".
func cutCall(text string) (name, argument, rest string) {
	end := strings.IndexAny(text, "(,")
	if end < 0 {
		return text, "", ""
	}
	if name, rest = text[:end], text[end:]; rest[0] == '(' {
		argument, rest, _ = strings.Cut(rest[1:], ")")
	}
	return name, argument, strings.TrimPrefix(rest, ",")
}

func compileFetch(name, argument string) (variable, error) {
	switch name {
	case "capture.req.hdr":
		return capturedHeader(requestSide, argument)
	case "capture.res.hdr":
		return capturedHeader(responseSide, argument)
	case "hdr", "req.hdr", "req.fhdr":
		header := strings.ToLower(argument)
		if !message.IsToken(header) {
			return variable{}, fmt.Errorf("%q is not a header name", argument)
		}
		return text(func(r *record.Record) string {
			value := requestHeader(r, header)
			if name != "req.fhdr" {
				value = message.TrimBlanks(value[strings.LastIndexByte(value, ',')+1:])
			}
			return value
		}), nil
	case "ssl_c_s_dn":
		if strings.EqualFold(argument, "cn") {
			return text(clientName), nil
		}
	}
	if v, known := fetches[name]; known && argument == "" {
		return v, nil
	}
	return variable{}, fmt.Errorf("the fetch %q is not supported", name)
}

func flag(get func(*record.Record) bool) variable {
	return variable{render: func(dst []byte, v view) []byte {
		if get(v.Record) {
			return append(dst, '1')
		}
		return append(dst, '0')
	}}
}

// appendShifted moves the letters of one ASCII case to the other.
func appendShifted(dst, value []byte, from, to byte) []byte {
	for _, c := range value {
		if c-from < 26 {
			c += to - from
		}
		dst = append(dst, c)
	}
	return dst
}

// appendUUID writes a random UUID (RFC 9562, 5.4).
func appendUUID(dst []byte, _ view) []byte {
	for _, c := range []byte("xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx") {
		switch c {
		case 'x':
			dst = strconv.AppendUint(dst, rand.Uint64N(16), 16)
		case 'y':
			dst = strconv.AppendUint(dst, 8+rand.Uint64N(4), 16)
		default:
			dst = append(dst, c)
		}
	}
	return dst
}

func clientCertificate(r *record.Record) *x509.Certificate {
	if state, _ := r.Conn.TLS(); len(state.PeerCertificates) > 0 {
		return state.PeerCertificates[0]
	}
	return nil
}

func clientName(r *record.Record) string {
	if certificate := clientCertificate(r); certificate != nil {
		return certificate.Subject.CommonName
	}
	return ""
}

var versionNames = map[uint16]string{
	tls.VersionTLS10: "TLSv1", tls.VersionTLS11: "TLSv1.1", tls.VersionTLS12: "TLSv1.2", tls.VersionTLS13: "TLSv1.3",
}

func tlsVersion(r *record.Record) string {
	state, _ := r.Conn.TLS()
	return versionNames[state.Version]
}

// cipherNames are OpenSSL's, which for TLS 1.3 are those of IANA.
var cipherNames = func() map[uint16]string {
	respell := strings.NewReplacer("TLS_RSA_WITH_", "", "TLS_", "", "WITH_", "", "AES_", "AES",
		"3DES_EDE_CBC", "DES-CBC3", "CBC_", "", "POLY1305_SHA256", "POLY1305", "_", "-")
	names := map[uint16]string{}
	for _, suite := range append(tls.CipherSuites(), tls.InsecureCipherSuites()...) {
		if names[suite.ID] = suite.Name; strings.Contains(suite.Name, "_WITH_") {
			names[suite.ID] = respell.Replace(suite.Name)
		}
	}
	return names
}()

func tlsCipher(r *record.Record) string {
	state, _ := r.Conn.TLS()
	return cipherNames[state.CipherSuite]
}
