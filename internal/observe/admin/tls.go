package admin

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/tls/certs"
)

// rereadAfter is the age at which a handshake reads the certificate again.
const rereadAfter = time.Second

// certificate follows its files, and keeps the last good copy.
type certificate struct {
	config            *tls.Config
	certFile, keyFile string
	log               *zap.Logger

	mu      sync.Mutex
	current *tls.Certificate
	read    time.Time
	failing bool
}

func loadCertificate(c *Config) (*certificate, error) {
	chain, err := certs.LoadFiles(c.CertFile, c.KeyFile)
	if err != nil {
		return nil, err
	}
	cert := &certificate{certFile: c.CertFile, keyFile: c.KeyFile, log: c.Log, current: chain.TLS}
	cert.config = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: cert.get}
	if c.Profile != nil {
		c.Profile.Apply(cert.config)
	}
	return cert, nil
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) >= rereadAfter {
		chain, err := certs.LoadFiles(c.certFile, c.keyFile)
		if err == nil {
			c.current = chain.TLS
		} else if !c.failing {
			c.log.Warn("the stats port keeps its previous certificate", zap.Error(err))
		}
		c.read, c.failing = time.Now(), err != nil
	}
	return c.current, nil
}

// eitherListener accepts both plain HTTP and TLS.
type eitherListener struct {
	net.Listener
	config *tls.Config
}

func (l eitherListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &eitherConn{Conn: conn, config: l.config}, nil
}

// eitherConn chooses at its first Read. That runs on the connection's own
// goroutine and under the server's deadline, so a silent client holds up no other.
type eitherConn struct {
	net.Conn
	config *tls.Config
	chosen net.Conn
}

// handshakeRecord is the first byte of TLS (RFC 8446, 5.1).
const handshakeRecord = 22

func (c *eitherConn) Read(p []byte) (int, error) {
	if c.chosen == nil {
		input := bufio.NewReaderSize(c.Conn, 16)
		first, err := input.Peek(1)
		if err != nil {
			return 0, err
		}
		if c.chosen = (peekedConn{c.Conn, input}); first[0] == handshakeRecord {
			c.chosen = tls.Server(c.chosen, c.config)
		}
	}
	return c.chosen.Read(p)
}

func (c *eitherConn) Write(p []byte) (int, error) {
	if c.chosen == nil {
		return c.Conn.Write(p)
	}
	return c.chosen.Write(p)
}

type peekedConn struct {
	net.Conn
	input *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.input.Read(p) }
