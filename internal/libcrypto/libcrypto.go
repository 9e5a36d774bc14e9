//go:build linux && (amd64 || arm64)

package libcrypto

import (
	"bytes"
	"fmt"
	"runtime"

	"github.com/ebitengine/purego"

	"github.com/zonerouter/zonerouter/internal/signer"
)

// soname is that of every OpenSSL 3.
const soname = "libcrypto.so.3"

// Pointers to the library's objects.
type (
	evpPKey    uintptr
	evpPKeyCtx uintptr
	evpMD      uintptr
)

// library holds the functions in use. Those that return an int32 have failed
// unless it is positive.
type library struct {
	version func(part int32) string

	decodeKey func(kind int32, reuse uintptr, der *uintptr, size int) evpPKey
	freeKey   func(evpPKey)

	newContext    func(key evpPKey, engine uintptr) evpPKeyCtx
	freeContext   func(evpPKeyCtx)
	signInit      func(evpPKeyCtx) int32
	setPadding    func(evpPKeyCtx, int32) int32
	setDigest     func(evpPKeyCtx, evpMD) int32
	setSaltLength func(evpPKeyCtx, int32) int32
	digestByName  func(string) evpMD
	sign          func(ctx evpPKeyCtx, signature *byte, size *int, digest *byte, digestSize int) int32

	nextError     func() uint
	describeError func(code uint, text *byte, size int)
	clearErrors   func()
}

// Open loads the library, for the life of the process.
func Open() (signer.Library, error) {
	handle, err := purego.Dlopen(soname, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	l := new(library)
	for name, function := range map[string]any{
		"OpenSSL_version":                  &l.version,
		"d2i_PrivateKey":                   &l.decodeKey,
		"EVP_PKEY_free":                    &l.freeKey,
		"EVP_PKEY_CTX_new":                 &l.newContext,
		"EVP_PKEY_CTX_free":                &l.freeContext,
		"EVP_PKEY_sign_init":               &l.signInit,
		"EVP_PKEY_CTX_set_rsa_padding":     &l.setPadding,
		"EVP_PKEY_CTX_set_signature_md":    &l.setDigest,
		"EVP_PKEY_CTX_set_rsa_pss_saltlen": &l.setSaltLength,
		"EVP_get_digestbyname":             &l.digestByName,
		"EVP_PKEY_sign":                    &l.sign,
		"ERR_get_error":                    &l.nextError,
		"ERR_error_string_n":               &l.describeError,
		"ERR_clear_error":                  &l.clearErrors,
	} {
		address, err := purego.Dlsym(handle, name)
		if err != nil {
			return nil, err
		}
		purego.RegisterFunc(function, address)
	}
	return l, nil
}

func (l *library) Version() string {
	const versionString = 6 // OPENSSL_VERSION_STRING
	return "OpenSSL " + l.version(versionString)
}

// try runs calls, and if they report failure, returns the library's reason. That
// is kept for each thread, so the goroutine must stay on one.
func (l *library) try(what string, calls func() (ok bool)) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if calls() {
		return nil
	}
	text := make([]byte, 256)
	l.describeError(l.nextError(), &text[0], len(text))
	l.clearErrors()
	return fmt.Errorf("%s: %s", what, bytes.TrimRight(text, "\x00"))
}
