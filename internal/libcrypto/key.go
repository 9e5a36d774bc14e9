//go:build linux && (amd64 || arm64)

package libcrypto

import (
	"crypto"
	"crypto/rsa"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/zonerouter/zonerouter/internal/signer"
)

// From openssl/evp.h and openssl/rsa.h.
const (
	keyTypeRSA = 6

	paddingPKCS1 = 1
	paddingPSS   = 6

	saltAsDigest = -1
	saltLongest  = -3
)

// digestNames has every hash that TLS signs with.
var digestNames = map[crypto.Hash]string{
	crypto.MD5SHA1: "MD5-SHA1", crypto.SHA1: "SHA1", crypto.SHA256: "SHA256", crypto.SHA384: "SHA384", crypto.SHA512: "SHA512",
}

// scheme is a way of signing.
type scheme struct {
	hash          crypto.Hash
	padding, salt int32
}

func schemeOf(options crypto.SignerOpts) scheme {
	pss, ok := options.(*rsa.PSSOptions)
	switch {
	case !ok:
		return scheme{options.HashFunc(), paddingPKCS1, 0}
	case pss.SaltLength == rsa.PSSSaltLengthEqualsHash:
		return scheme{pss.Hash, paddingPSS, saltAsDigest}
	case pss.SaltLength == rsa.PSSSaltLengthAuto:
		return scheme{pss.Hash, paddingPSS, saltLongest}
	}
	return scheme{pss.Hash, paddingPSS, int32(pss.SaltLength)}
}

// key is an EVP_PKEY, which any number of threads may use, each through a
// context of its own.
type key struct {
	library *library
	native  evpPKey
	size    int // of a signature

	mu sync.Mutex
	// idle keeps contexts, since preparing one takes process-wide locks.
	idle []signingContext
}

type signingContext struct {
	scheme scheme
	native evpPKeyCtx
}

// maxIdle bounds a key's memory, whatever schemes its clients ask for.
var maxIdle = 2 * runtime.GOMAXPROCS(0)

func (l *library) Load(der []byte, size int) (signer.Key, error) {
	var pinner runtime.Pinner
	pinner.Pin(&der[0])
	defer pinner.Unpin()
	// The library moves the cursor past the end, where no Go pointer may point.
	cursor := uintptr(unsafe.Pointer(&der[0]))
	k := &key{library: l, size: size}
	err := l.try("loading the key", func() bool {
		k.native = l.decodeKey(keyTypeRSA, 0, &cursor, len(der))
		return k.native != 0
	})
	if err != nil {
		return nil, err
	}
	return k, nil
}

func (k *key) Sign(digest []byte, options crypto.SignerOpts) ([]byte, error) {
	s := schemeOf(options)
	if digestNames[s.hash] == "" || len(digest) != s.hash.Size() {
		return nil, fmt.Errorf("TLS signs no %v digest of %d bytes", s.hash, len(digest))
	}
	ctx, err := k.borrow(s)
	if err != nil {
		return nil, err
	}
	defer k.giveBack(ctx)
	signature, size := make([]byte, k.size), k.size
	err = k.library.try("signing", func() bool { return k.library.sign(ctx.native, &signature[0], &size, &digest[0], len(digest)) > 0 })
	if err != nil {
		return nil, err
	}
	return signature[:size], nil
}

func (k *key) borrow(s scheme) (signingContext, error) {
	if ctx, ok := k.takeIdle(s); ok {
		return ctx, nil
	}
	l, ctx := k.library, signingContext{scheme: s}
	err := l.try("preparing to sign with "+s.hash.String(), func() bool {
		ctx.native = l.newContext(k.native, 0)
		digest := l.digestByName(digestNames[s.hash])
		return ctx.native != 0 && digest != 0 && l.signInit(ctx.native) > 0 &&
			l.setPadding(ctx.native, s.padding) > 0 && l.setDigest(ctx.native, digest) > 0 &&
			(s.padding != paddingPSS || l.setSaltLength(ctx.native, s.salt) > 0)
	})
	if err != nil {
		l.freeContext(ctx.native)
	}
	return ctx, err
}

func (k *key) takeIdle(s scheme) (signingContext, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i, ctx := range slices.Backward(k.idle) {
		if ctx.scheme == s {
			k.idle = slices.Delete(k.idle, i, i+1)
			return ctx, true
		}
	}
	return signingContext{}, false
}

func (k *key) giveBack(ctx signingContext) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.idle) == maxIdle {
		k.library.freeContext(k.idle[0].native)
		k.idle = slices.Delete(k.idle, 0, 1)
	}
	k.idle = append(k.idle, ctx)
}

func (k *key) Free() {
	for _, ctx := range k.idle {
		k.library.freeContext(ctx.native)
	}
	k.library.freeKey(k.native)
}
