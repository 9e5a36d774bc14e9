package signer

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

// counting is a library that only counts. Package libcrypto tests the real one.
type counting struct {
	loads, frees atomic.Int32
	refusal      error
}

func (*counting) Version() string { return "counting 1.0" }
func (c *counting) Free()         { c.frees.Add(1) }

func (*counting) Sign([]byte, crypto.SignerOpts) ([]byte, error) { return []byte("native"), nil }

func (c *counting) Load([]byte, int) (Key, error) {
	c.loads.Add(1)
	return c, c.refusal
}

func use(t *testing.T, lib Library, err error) {
	before := library
	t.Cleanup(func() { library = before })
	Use(func() (Library, error) { return lib, err })
}

var digest = sha256.Sum256(nil)

func sign(t *testing.T, c *tls.Certificate, log *zap.Logger) []byte {
	signature, err := Certificate(c, log).PrivateKey.(crypto.Signer).Sign(rand.Reader, digest[:], crypto.SHA256)
	if err != nil {
		t.Error(err)
	}
	return signature
}

func withRSA() *tls.Certificate { return new(testpki.SelfSigned(testpki.Spec{RSA: true}).TLS()) }

func TestAKeyIsLoadedOnFirstUseAndFreedWithItsCertificate(t *testing.T) {
	lib, c := new(counting), withRSA()
	use(t, lib, nil)
	Certificate(c, nil)
	if lib.loads.Load() != 0 {
		t.Error("the key was loaded before its use")
	}
	var handshakes sync.WaitGroup
	for range 8 {
		handshakes.Go(func() {
			if string(sign(t, c, nil)) != "native" {
				t.Error("Go signed")
			}
			runtime.GC()
		})
	}
	handshakes.Wait()
	if lib.loads.Load() != 1 || lib.frees.Load() != 0 {
		t.Errorf("%d loads and %d frees", lib.loads.Load(), lib.frees.Load())
	}
	runtime.KeepAlive(c)
	testkit.Eventually(t, func() (err error) {
		runtime.GC()
		for range copies.Range {
			err = errors.New("the key is still listed")
		}
		if lib.frees.Load() != 1 {
			err = errors.New("the key has not been freed once")
		}
		return err
	})
}

func TestGoSignsWhatTheLibraryRefuses(t *testing.T) {
	lib, c := &counting{refusal: errors.New("no")}, withRSA()
	use(t, lib, nil)
	core, logged := observer.New(zap.WarnLevel)
	for range 3 {
		testkit.Must(t, rsa.VerifyPKCS1v15(c.Leaf.PublicKey.(*rsa.PublicKey), crypto.SHA256, digest[:], sign(t, c, zap.New(core))))
	}
	if lib.loads.Load() != 1 || logged.Len() != 1 {
		t.Errorf("%d loads and %d lines", lib.loads.Load(), logged.Len())
	}
}

func TestGoSignsWithoutTheLibrary(t *testing.T) {
	use(t, nil, errors.New("no such file"))
	if c := withRSA(); Certificate(c, nil) != c || Describe() != "Go (no such file)" {
		t.Errorf("signatures are by %s", Describe())
	}
}

func TestAPackedKeyDoesAllThatTheKeyDid(t *testing.T) {
	use(t, new(counting), nil)
	c := withRSA()
	public := c.Leaf.PublicKey.(*rsa.PublicKey)
	c.PrivateKey = Pack(c.PrivateKey)
	key := c.PrivateKey.(*packed)
	if string(sign(t, c, nil)) != "native" || !public.Equal(key.Public()) {
		t.Error("the library did not sign, or the public key differs")
	}
	signature, err := key.Sign(rand.Reader, digest[:], crypto.SHA256)
	testkit.Must(t, errors.Join(err, rsa.VerifyPKCS1v15(public, crypto.SHA256, digest[:], signature)))
	sealed, err := rsa.EncryptOAEP(sha256.New(), rand.Reader, public, []byte("secret"), nil)
	testkit.Must(t, err)
	opened, err := Certificate(c, nil).PrivateKey.(crypto.Decrypter).Decrypt(rand.Reader, sealed, &rsa.OAEPOptions{Hash: crypto.SHA256})
	if string(opened) != "secret" {
		t.Errorf("decrypted %q, %v", opened, err)
	}
}
