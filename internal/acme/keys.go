package acme

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zonerouter/zonerouter/tls/certs"
)

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func decode(text string) []byte {
	if block, _ := pem.Decode([]byte(text)); block != nil {
		return block.Bytes
	}
	return nil
}

func newKey() (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return encode("EC PRIVATE KEY", der), err
}

func parseKey(text string) (*ecdsa.PrivateKey, error) {
	key, err := x509.ParseECPrivateKey(decode(text))
	if err != nil {
		return nil, errors.New("the saved key is damaged")
	}
	return key, nil
}

func leafOf(chain string) (*x509.Certificate, error) { return x509.ParseCertificate(decode(chain)) }

// checkChain keeps what cannot be served from replacing what can.
func checkChain(chain, key, host string) error {
	parsed, err := certs.Parse(certs.Input{Certificate: chain, Key: key})
	if err == nil {
		_, err = leafOf(chain)
	}
	switch {
	case err != nil:
		return fmt.Errorf("the CA's certificate is unusable: %w", err)
	case !slices.Contains(parsed.Names, host):
		return errors.New("the CA's certificate is for another name")
	case time.Until(parsed.NotAfter) <= 0:
		return errors.New("the CA's certificate has expired already; check this machine's clock")
	}
	return nil
}
