package certs_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log"

	"github.com/zonerouter/zonerouter/tls/certs"
)

func Example() {
	certificate, key := selfSignedPEM("shop.example.com")
	chain, err := certs.Validate(certs.Input{Certificate: certificate, Key: key})
	if err != nil {
		log.Panic(err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{*chain.TLS}}
	fmt.Println(chain.Names, len(config.Certificates[0].Certificate))

	_, otherKey := selfSignedPEM("blog.example.com")
	_, err = certs.Validate(certs.Input{Certificate: certificate, Key: otherKey})
	fmt.Println(err)
	// Output:
	// [*.shop.example.com] 1
	// spec.tls.key: the private key does not match the first certificate
}

// selfSignedPEM stands in for the fields of a Route.
func selfSignedPEM(domain string) (certificate, key string) {
	chain, err := certs.Source{Domain: domain}.Load()
	if err != nil {
		log.Panic(err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(chain.TLS.PrivateKey)
	if err != nil {
		log.Panic(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: chain.TLS.Certificate[0]})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

func ExampleSource() {
	chain, err := certs.Source{Domain: "apps.example.com"}.Load()
	fmt.Println(chain.Names, err)
	// Output: [*.apps.example.com] <nil>
}

func ExampleValidate() {
	_, err := certs.Validate(certs.Input{Certificate: "/etc/tls/shop.crt"})
	fmt.Println(err)
	// Output: spec.tls.certificate: holds no PEM certificate (expected UTF-8 text with a BEGIN CERTIFICATE line)
}
