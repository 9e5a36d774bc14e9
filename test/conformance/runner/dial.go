//go:build linux

package main

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

var (
	tlsVersions = map[Text]uint16{"1.1": tls.VersionTLS11, "1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}
	tlsCurves   = map[string]tls.CurveID{"X25519": tls.X25519, "P-256": tls.CurveP256, "P-384": tls.CurveP384}
)

// dial connects to the router and, for https, finishes the handshake.
func (s *scene) dial(r Request) (*conn, error) {
	scheme, authority, _ := s.splitURL(r.URL)
	port := s.group.httpPort
	if r.Stats {
		port = s.group.statsPort
	} else if scheme == "https" {
		port = s.group.httpsPort
	}
	dialer := net.Dialer{Timeout: exchangeLimit, LocalAddr: &net.TCPAddr{IP: net.ParseIP(cmp.Or(r.From, clientAddress))}}
	c, err := dialer.Dial("tcp4", fmt.Sprint(routerAddress, ":", port))
	if err != nil {
		return nil, fmt.Errorf("%w: %s", errNotListening, err.Error())
	}
	_ = c.SetDeadline(time.Now().Add(exchangeLimit))
	if r.Proxy != "" {
		_, _ = c.Write(proxyHeader(r.Proxy))
	}
	if scheme != "https" {
		return &conn{Conn: c, reader: bufio.NewReader(c)}, nil
	}
	secure := tls.Client(c, s.clientTLS(r, authority))
	if err := secure.Handshake(); err != nil {
		c.Close()
		return nil, err
	}
	return &conn{Conn: secure, reader: bufio.NewReader(secure), tls: secure.ConnectionState()}, nil
}

// splitURL leaves the target untouched, and fills in http://$host/ where parts are missing.
func (s *scene) splitURL(url string) (scheme, authority, target string) {
	if !strings.HasPrefix(url, "http") {
		return "http", s.vars["host"], cmp.Or(url, "/")
	}
	scheme, rest, _ := strings.Cut(url, "://")
	authority, target, _ = strings.Cut(rest, "/")
	return scheme, authority, "/" + target
}

func (s *scene) clientTLS(r Request, authority string) *tls.Config {
	// Checks identify the certificate by name instead of verifying it.
	config := &tls.Config{InsecureSkipVerify: true, NextProtos: r.ALPN}
	config.ServerName, _, _ = strings.Cut(authority, ":")
	if r.SNI != nil {
		config.ServerName = *r.SNI
	}
	if r.H2 {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	if r.ClientCert != "" {
		cert := s.cert(r.ClientCert).forTLS()
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return cert, nil }
	}
	config.MinVersion, config.MaxVersion = tlsVersions[r.TLSVersion], tlsVersions[r.TLSVersion]
	if r.Cipher != "" {
		suites := tls.CipherSuites()
		suite := suites[slices.IndexFunc(suites, func(s *tls.CipherSuite) bool { return s.Name == r.Cipher })]
		config.CipherSuites, config.MaxVersion = []uint16{suite.ID}, tls.VersionTLS12
	}
	if r.Curve != "" {
		config.CurvePreferences = []tls.CurveID{tlsCurves[r.Curve]}
	}
	return config
}

func proxyHeader(text string) []byte {
	const signature = "\r\n\r\n\x00\r\nQUIT\n"
	switch text {
	case "v1 unknown":
		return []byte("PROXY UNKNOWN\r\n")
	case "v2 local":
		return []byte(signature + "\x20\x00\x00\x00")
	}
	words := strings.Fields(text)
	from, to := netip.MustParseAddrPort(words[1]), netip.MustParseAddrPort(words[2])
	name, family := "TCP4", byte(0x11)
	if from.Addr().Is6() {
		name, family = "TCP6", 0x21
	}
	if words[0] == "v1" {
		return fmt.Appendf(nil, "PROXY %s %s %s %d %d\r\n", name, from.Addr(), to.Addr(), from.Port(), to.Port())
	}
	rest := append(from.Addr().AsSlice(), to.Addr().AsSlice()...)
	rest = binary.BigEndian.AppendUint16(rest, from.Port())
	rest = binary.BigEndian.AppendUint16(rest, to.Port())
	rest = append(rest, "\xea\x00\x04vpce"...) // an extension, as cloud load balancers add
	head := binary.BigEndian.AppendUint16(append([]byte(signature), 0x21, family), uint16(len(rest)))
	return append(head, rest...)
}
