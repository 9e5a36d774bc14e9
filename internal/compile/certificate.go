package compile

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/zonerouter/zonerouter/internal/keyed"
	"github.com/zonerouter/zonerouter/internal/signer"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/tls/certs"
)

// memo finds what some PEM text parsed to, for as long as anything holds that. An
// edit then parses nothing that it left alone, and a certificate that is pasted
// into a thousand routes is in memory once.
type memo[V any] struct {
	keyed.Memo[[sha256.Size]byte, V]
}

func (m *memo[V]) get(parse func() (*V, error), strict bool, texts ...string) (*V, error) {
	if !slices.ContainsFunc(texts, func(s string) bool { return s != "" }) {
		return nil, nil
	}
	hash := sha256.New()
	for _, text := range texts {
		fmt.Fprintf(hash, "%t%d:%s", strict, len(text), text)
	}
	return m.Get([sha256.Size]byte(hash.Sum(nil)), func([sha256.Size]byte) (*V, error) { return parse() })
}

var (
	chains      memo[table.Certificate]
	authorities memo[table.Authority]
)

// Chain parses a certificate with its key, and if strict validates it too. Equal
// input gives the same pointer, and none gives nil.
func Chain(in certs.Input, strict bool) (*table.Certificate, error) {
	read := certs.Parse
	if strict {
		read = certs.Validate
	}
	return chains.get(func() (*table.Certificate, error) {
		chain, err := read(in)
		if chain != nil {
			chain.TLS.PrivateKey = signer.Pack(chain.TLS.PrivateKey)
		}
		return chain, err
	}, strict, in.Certificate, in.Key, in.CACertificate)
}

// Authority is [Chain] for the CAs in a field. Text without a usable one trusts no one.
func Authority(field, text string, strict bool) (*table.Authority, error) {
	return authorities.get(func() (authority *table.Authority, err error) {
		if strict {
			authority, err = certs.ValidateAuthority(text)
		} else {
			authority, err = certs.ParseAuthority(field, text)
		}
		return cmp.Or(authority, &table.Authority{Pool: x509.NewCertPool()}), err
	}, strict, text)
}
