package site

import (
	"crypto/tls"
	"crypto/x509"
)

// The TLS that every party is held to. Go does not let a TLS 1.3 cipher be
// chosen, so the peers are given Go's.
const (
	Version = tls.VersionTLS13
	Cipher  = tls.TLS_AES_128_GCM_SHA256
)

// Group returns the key exchange. It is X25519 unless the site asks for more,
// because OpenSSL before 3.5 has no ML-KEM.
func (s Site) Group() tls.CurveID {
	if s.PostQuantum {
		return tls.X25519MLKEM768
	}
	return tls.X25519
}

// ServerTLS returns the settings of a pod or of a proxy written in Go.
func (s Site) ServerTLS() (*tls.Config, error) {
	cert, err := tls.LoadX509KeyPair(s.CertFile(), s.CertFile())
	if err != nil {
		return nil, err
	}
	return &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: Version, CurvePreferences: []tls.CurveID{s.Group()}}, nil
}

// ClientTLS returns the settings of a client that verifies the site's certificate.
func (s Site) ClientTLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.CA))
	return &tls.Config{RootCAs: roots, ServerName: s.Route(0).Host, MinVersion: Version, CurvePreferences: []tls.CurveID{s.Group()}}
}

// LoadTLS returns the generator's settings, or nil for a plain site. It leaves
// the chain unverified, which would cost more than the proxy's whole handshake.
func (s Site) LoadTLS() *tls.Config {
	if !s.TLS() {
		return nil
	}
	config := &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{s.Group()}, ClientSessionCache: forgetful{}}
	if s.Resume {
		config.ClientSessionCache = tls.NewLRUClientSessionCache(s.Routes)
	}
	return config
}

// forgetful makes a client ask for session tickets and never use one. Go's
// server issues none unasked while OpenSSL's does, which would favour Go.
type forgetful struct{}

func (forgetful) Get(string) (*tls.ClientSessionState, bool) { return nil, false }
func (forgetful) Put(string, *tls.ClientSessionState)        {}
