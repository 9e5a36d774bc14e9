// Package signer decides who makes the RSA signatures of handshakes: a native
// library, which is up to three times as fast, or Go.
//
// A program that wants a library names it with [Use]. This package imports
// none, so a program that embeds the router stays as statically linked as it was.
package signer

import (
	"crypto"
	"crypto/fips140"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"go.uber.org/zap"
)

// Library is a native implementation of RSA.
type Library interface {
	// Load copies a key, in PKCS #1 form, into the library. Its signatures have that size.
	Load(der []byte, size int) (Key, error)
	// Version is such as "OpenSSL 3.5.0".
	Version() string
}

// Key is a private key in a library's memory.
type Key interface {
	// Sign is as in [crypto.Signer], and may be called concurrently.
	Sign(digest []byte, options crypto.SignerOpts) ([]byte, error)
	// Free is the last call.
	Free()
}

var library = func() (Library, error) { return nil, errors.New("this build does not use libcrypto") }

// Use has the library that open returns make the signatures. Call it before
// anything else here. The library is opened when it is first needed.
func Use(open func() (Library, error)) {
	library = sync.OnceValues(func() (Library, error) {
		if fips140.Enabled() {
			return nil, errors.New("FIPS mode keeps keys in Go's module")
		}
		return open()
	})
}

// Describe says who signs, and if that is Go, why.
func Describe() string {
	lib, err := library()
	if err != nil {
		return "Go (" + err.Error() + ")"
	}
	return lib.Version()
}

// Pack returns key, or if the library is to sign with it, a form that takes a
// third of the memory. Either signs and decrypts by itself too.
func Pack(key crypto.PrivateKey) crypto.PrivateKey {
	if k, ok := key.(*rsa.PrivateKey); ok && suits(k) {
		return pack(k)
	}
	return key
}

// minBits is the least that Go signs with. All builds refuse the same keys.
const minBits = 1024

func suits(key *rsa.PrivateKey) bool {
	_, err := library()
	return err == nil && key.N.BitLen() >= minBits
}

// Certificate returns c, or if the library is to sign for it, a copy with a
// stand-in for its key. Log is told once if the library refuses that key.
func Certificate(c *tls.Certificate, log *zap.Logger) *tls.Certificate {
	p, _ := c.PrivateKey.(*packed)
	if key, ok := c.PrivateKey.(*rsa.PrivateKey); ok && suits(key) {
		p = copyOf(key)
	}
	if p == nil {
		return c
	}
	served := *c
	served.PrivateKey = &standIn{p, log}
	return &served
}

// packed is an RSA key that Go and the library each unpack when they first need it.
type packed struct {
	public rsa.PublicKey
	der    []byte
	inGo   func() (*rsa.PrivateKey, error)

	load     sync.Once
	native   Key
	refusal  error
	reported atomic.Bool
}

func pack(key *rsa.PrivateKey) *packed {
	der := x509.MarshalPKCS1PrivateKey(key)
	return &packed{public: key.PublicKey, der: der, inGo: sync.OnceValues(func() (*rsa.PrivateKey, error) { return x509.ParsePKCS1PrivateKey(der) })}
}

func (p *packed) Public() crypto.PublicKey { return &p.public }

func (p *packed) Sign(random io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	key, err := p.inGo()
	if err != nil {
		return nil, err
	}
	return key.Sign(random, digest, options)
}

func (p *packed) Decrypt(random io.Reader, message []byte, options crypto.DecrypterOpts) ([]byte, error) {
	key, err := p.inGo()
	if err != nil {
		return nil, err
	}
	return key.Decrypt(random, message, options)
}

// standIn signs through the library. Decryption, for RSA key exchange, stays
// with Go, which hides bad padding in constant time, as that exchange demands.
type standIn struct {
	*packed
	log *zap.Logger
}

func (s *standIn) Sign(random io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	defer runtime.KeepAlive(s.packed) // The library's copy is freed once this is unreachable.
	s.load.Do(func() {
		lib, _ := library() // Without one, nothing is packed.
		if s.native, s.refusal = lib.Load(s.der, s.public.Size()); s.refusal == nil {
			runtime.AddCleanup(s.packed, Key.Free, s.native)
		}
	})
	refusal := s.refusal
	if refusal == nil {
		var signature []byte
		if signature, refusal = s.native.Sign(digest, options); refusal == nil {
			return signature, nil
		}
	}
	// A system's policy may forbid one hash only, so the next handshake tries again.
	if !s.reported.Swap(true) {
		s.log.Warn("libcrypto refuses an RSA key or its use, so Go signs instead", zap.Int("bits", s.public.N.BitLen()), zap.Error(refusal))
	}
	return s.packed.Sign(random, digest, options)
}

// copies maps a weak.Pointer[rsa.PrivateKey] to its *packed. Keys are found by
// identity, so nobody has to say when one has gone, and a handshake that outlives
// its certificate still has the key.
var copies sync.Map

func copyOf(key *rsa.PrivateKey) *packed {
	id := weak.Make(key)
	p, known := copies.Load(id)
	if !known {
		if p, known = copies.LoadOrStore(id, pack(key)); !known {
			runtime.AddCleanup(key, func(id weak.Pointer[rsa.PrivateKey]) { copies.Delete(id) }, id)
		}
	}
	return p.(*packed)
}
