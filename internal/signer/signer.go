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
	// Load copies a key into the library. The result does not refer to key.
	Load(key *rsa.PrivateKey) (Key, error)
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

// Certificate returns c, or if the library is to sign for it, a copy with a
// stand-in for its key. Log is told once if the library refuses that key.
func Certificate(c *tls.Certificate, log *zap.Logger) *tls.Certificate {
	key, ok := c.PrivateKey.(*rsa.PrivateKey)
	if !ok || key.N.BitLen() < minBits {
		return c
	}
	lib, err := library()
	if err != nil {
		return c
	}
	served := *c
	served.PrivateKey = &standIn{key, lib, log}
	return &served
}

// minBits is the least that Go signs with. All builds refuse the same keys.
const minBits = 1024

// standIn signs through the library. Decryption, for RSA key exchange, stays
// with Go, which hides bad padding in constant time, as that exchange demands.
type standIn struct {
	*rsa.PrivateKey
	library Library
	log     *zap.Logger
}

func (s *standIn) Sign(random io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	defer runtime.KeepAlive(s.PrivateKey) // The copy is freed once this is unreachable.
	c := copyOf(s.PrivateKey)
	c.load.Do(func() {
		if c.key, c.err = s.library.Load(s.PrivateKey); c.err == nil {
			runtime.AddCleanup(s.PrivateKey, Key.Free, c.key)
		}
	})
	refusal := c.err
	if refusal == nil {
		var signature []byte
		if signature, refusal = c.key.Sign(digest, options); refusal == nil {
			return signature, nil
		}
	}
	// A system's policy may forbid one hash only, so the next handshake tries again.
	if !c.reported.Swap(true) {
		s.log.Warn("libcrypto refuses an RSA key or its use, so Go signs instead", zap.Int("bits", s.N.BitLen()), zap.Error(refusal))
	}
	return s.PrivateKey.Sign(random, digest, options)
}

// nativeCopy is the library's copy of a key.
type nativeCopy struct {
	load     sync.Once
	key      Key
	err      error
	reported atomic.Bool
}

// copies maps a weak.Pointer[rsa.PrivateKey] to its *nativeCopy. Keys are found
// by identity, so no table of routes has to say when one has gone, and a
// handshake that outlives its certificate still has the key.
var copies sync.Map

func copyOf(key *rsa.PrivateKey) *nativeCopy {
	id := weak.Make(key)
	c, known := copies.Load(id)
	if !known {
		if c, known = copies.LoadOrStore(id, new(nativeCopy)); !known {
			runtime.AddCleanup(key, func(id weak.Pointer[rsa.PrivateKey]) { copies.Delete(id) }, id)
		}
	}
	return c.(*nativeCopy)
}
