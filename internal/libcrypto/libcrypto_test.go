//go:build linux && (amd64 || arm64)

package libcrypto

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"

	"github.com/prometheus/procfs"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zonerouter/zonerouter/internal/signer"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/testpki"
)

func init() { signer.Use(Open) }

func newKey(t testing.TB, bits int) *rsa.PrivateKey {
	key, err := rsa.GenerateKey(nil, bits)
	testkit.Must(t, err)
	return key
}

func load(t testing.TB, private *rsa.PrivateKey) signer.Key {
	lib, err := Open()
	testkit.Must(t, err)
	key, err := lib.Load(x509.MarshalPKCS1PrivateKey(private), private.Size())
	testkit.Must(t, err)
	t.Cleanup(key.Free)
	return key
}

var schemesOfTLS = []crypto.SignerOpts{
	crypto.MD5SHA1, crypto.SHA1, crypto.SHA256, crypto.SHA384, crypto.SHA512,
	&rsa.PSSOptions{Hash: crypto.SHA256, SaltLength: rsa.PSSSaltLengthEqualsHash},
	&rsa.PSSOptions{Hash: crypto.SHA384, SaltLength: rsa.PSSSaltLengthEqualsHash},
	&rsa.PSSOptions{Hash: crypto.SHA512, SaltLength: rsa.PSSSaltLengthEqualsHash},
}

func verify(key *rsa.PrivateKey, options crypto.SignerOpts, digest, signature []byte) error {
	if pss, ok := options.(*rsa.PSSOptions); ok {
		return rsa.VerifyPSS(&key.PublicKey, pss.Hash, digest, signature, pss)
	}
	return rsa.VerifyPKCS1v15(&key.PublicKey, options.HashFunc(), digest, signature)
}

func TestBothSignersVerifyUnderGoAndOpenSSL(t *testing.T) {
	cryptotest.SetGlobalRandom(t, 1)
	random, dir := rand.NewChaCha8([32]byte{1}), t.TempDir()
	file := func(name string, content []byte) string {
		return testkit.WriteFile(t, filepath.Join(dir, name), string(content))
	}
	for _, bits := range []int{1024, 2048, 2051, 3072, 4096} {
		private := newKey(t, bits)
		native := load(t, private)
		public := file("key", pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(&private.PublicKey)}))
		for _, options := range schemesOfTLS {
			digest := make([]byte, options.HashFunc().Size())
			_, _ = random.Read(digest) // It never fails.
			byGo, goErr := private.Sign(random, digest, options)
			byLibrary, err := native.Sign(digest, options)
			if (err == nil) != (goErr == nil) {
				t.Fatalf("%d bits, %v: the library says %v, and Go %v", bits, options, err, goErr)
			} else if err != nil { // PSS with SHA-512 does not fit 1,024 bits.
				continue
			}
			args := []string{"pkeyutl", "-verify", "-pubin", "-inkey", public, "-in", file("digest", digest), "-pkeyopt", "digest:" + digestNames[options.HashFunc()]}
			if _, pss := options.(*rsa.PSSOptions); pss {
				args = append(args, "-pkeyopt", "rsa_padding_mode:pss", "-pkeyopt", "rsa_pss_saltlen:digest")
			} else if !bytes.Equal(byGo, byLibrary) {
				t.Errorf("%d bits, %v: the signatures differ", bits, options)
			}
			for _, signature := range [][]byte{byGo, byLibrary} {
				testkit.Must(t, verify(private, options, digest, signature))
				if said := testkit.Run(t, "openssl", append(args, "-sigfile", file("signature", signature))...); !strings.Contains(said, "Verified Successfully") {
					t.Errorf("%d bits, %v: %s", bits, options, said)
				}
			}
		}
	}
}

func TestThreadsShareAKey(t *testing.T) {
	private := newKey(t, 2048)
	native := load(t, private)
	var threads sync.WaitGroup
	for thread := range 16 {
		threads.Go(func() {
			for i := range 24 {
				options := schemesOfTLS[(thread+i)%len(schemesOfTLS)]
				digest := bytes.Repeat([]byte{byte(thread)}, options.HashFunc().Size())
				signature, err := native.Sign(digest, options)
				if err != nil || verify(private, options, digest, signature) != nil {
					t.Errorf("%v: a bad signature, or %v", options, err)
				}
			}
		})
	}
	threads.Wait()
}

func TestEveryKindOfHandshake(t *testing.T) {
	cert := testpki.SelfSigned(testpki.Spec{Hosts: []string{"a.test"}, RSA: true})
	core, refusals := observer.New(zap.WarnLevel)
	served := signer.Certificate(new(cert.TLS()), zap.New(core))
	if served.PrivateKey == cert.Key {
		t.Fatal("signatures are by", signer.Describe())
	}
	for version := uint16(tls.VersionTLS10); version <= tls.VersionTLS13; version++ {
		for _, suite := range []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_128_CBC_SHA} {
			config := &tls.Config{
				Certificates: []tls.Certificate{*served}, RootCAs: cert.Pool(), ServerName: "a.test",
				MinVersion: version, MaxVersion: version, CipherSuites: []uint16{suite},
			}
			near, far := net.Pipe()
			go func() {
				defer far.Close()
				_ = tls.Server(far, config).Handshake() // The client reports it.
			}()
			if err := tls.Client(near, config).Handshake(); err != nil {
				t.Errorf("%s, %s: %v", tls.VersionName(version), tls.CipherSuiteName(suite), err)
			}
			near.Close()
		}
	}
	if refusals.Len() > 0 {
		t.Error(refusals.All())
	}
}

func TestAKeyThatTheLibraryRefusesStillSigns(t *testing.T) {
	private, err := rsa.GenerateMultiPrimeKey(rand.NewChaCha8([32]byte{}), 6, 2048) //nolint:staticcheck // OpenSSL takes five primes at most.
	testkit.Must(t, err)
	core, refusals := observer.New(zap.WarnLevel)
	served, digest := signer.Certificate(&tls.Certificate{PrivateKey: private}, zap.New(core)), make([]byte, 32)
	signature, err := served.PrivateKey.(crypto.Signer).Sign(nil, digest, crypto.SHA256)
	testkit.Must(t, err)
	testkit.Must(t, verify(private, crypto.SHA256, digest, signature))
	if refusals.Len() != 1 {
		t.Errorf("logged %v", refusals.All())
	}
}

// Each rotation is a new copy of one key, since making 10,000 would take minutes.
func TestRotationsLeaveMemoryFlat(t *testing.T) {
	original, digest := newKey(t, 1024), make([]byte, 32)
	rotate := func(times int) (resident int) {
		for i := range times {
			served := signer.Certificate(&tls.Certificate{PrivateKey: new(*original)}, zap.NewNop())
			_, err := served.PrivateKey.(crypto.Signer).Sign(nil, digest, schemesOfTLS[5])
			testkit.Must(t, err)
			if i%100 == 0 { // as the garbage of parsing a hundred certificates would
				runtime.GC()
			}
		}
		self, err := procfs.Self()
		testkit.Must(t, err)
		stat, err := self.Stat()
		testkit.Must(t, err)
		return stat.ResidentMemory()
	}
	before := rotate(1000)
	after := rotate(10_000)
	t.Logf("resident: %d KiB, then %d KiB", before>>10, after>>10)
	if after-before > 10<<20 { // Keys that are never freed take over 40 MiB.
		t.Errorf("resident memory grew by %d KiB", (after-before)>>10)
	}
}

func BenchmarkSign(b *testing.B) {
	for _, bits := range []int{2048, 3072, 4096} {
		private, digest, pss := newKey(b, bits), make([]byte, 32), schemesOfTLS[5]
		native, random := load(b, private), rand.NewChaCha8([32]byte{})
		b.Run(fmt.Sprint(bits, "/Go"), func(b *testing.B) {
			for b.Loop() {
				_, _ = private.Sign(random, digest, pss)
			}
		})
		b.Run(fmt.Sprint(bits, "/libcrypto"), func(b *testing.B) {
			for b.Loop() {
				_, _ = native.Sign(digest, pss)
			}
		})
	}
}
