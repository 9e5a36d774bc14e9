//go:build linux

package main

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"sync"
	"time"
)

const revokedSerial = 666

// identity is a certificate with its key.
type identity struct {
	leaf            *x509.Certificate
	key             crypto.Signer
	certPEM, keyPEM string
}

var authorities = sync.OnceValue(func() map[string]*identity {
	all := map[string]*identity{}
	for _, name := range []string{"main", "service", "client", "other", "intermediate"} {
		template := newTemplate(name + "-ca")
		template.IsCA = true
		template.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
		var parent *identity
		if name == "intermediate" {
			parent = all["main"]
		}
		all[name] = sign(template, false, parent)
	}
	return all
})

var defaultCert = sync.OnceValue(func() *identity {
	return issue("default", CertSpec{Hosts: []string{"*.apps.test"}, RSA: true})
})

func authority(name string) *identity {
	ca := authorities()[name]
	if ca == nil {
		panic("no certificate authority is called " + name)
	}
	return ca
}

func issue(name string, spec CertSpec) *identity {
	template := newTemplate(name)
	template.KeyUsage = x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	for _, host := range spec.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	if spec.Expired {
		template.NotAfter = time.Now().Add(-time.Hour)
	}
	if spec.Revoked {
		template.SerialNumber = big.NewInt(revokedSerial)
	}
	return sign(template, spec.RSA, authority(cmp.Or(spec.CA, "main")))
}

func newTemplate(name string) *x509.Certificate {
	serial := must(rand.Int(rand.Reader, big.NewInt(1<<60)))
	return &x509.Certificate{
		SerialNumber:          serial.SetBit(serial, 62, 1),
		Subject:               pkix.Name{Organization: []string{"Conformance"}, CommonName: name},
		NotBefore:             time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC),
		NotAfter:              time.Date(2049, 6, 7, 8, 9, 10, 0, time.UTC),
		BasicConstraintsValid: true,
	}
}

// sign makes a key and a certificate for it, self-signed if parent is nil.
func sign(template *x509.Certificate, useRSA bool, parent *identity) *identity {
	id := &identity{leaf: template}
	if useRSA {
		id.key = must(rsa.GenerateKey(rand.Reader, 2048))
	} else {
		id.key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}
	parent = cmp.Or(parent, id)
	der := must(x509.CreateCertificate(rand.Reader, template, parent.leaf, id.key.Public(), parent.key))
	id.leaf = must(x509.ParseCertificate(der))
	id.certPEM = encodePEM("CERTIFICATE", der)
	id.keyPEM = encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(id.key)))
	return id
}

func (id *identity) forTLS() *tls.Certificate {
	return &tls.Certificate{Certificate: [][]byte{id.leaf.Raw}, PrivateKey: id.key, Leaf: id.leaf}
}

func clientCRL() string {
	ca, past := authority("client"), time.Now().Add(-time.Hour)
	return encodePEM("X509 CRL", must(x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number:     big.NewInt(1),
		ThisUpdate: past,
		NextUpdate: past.Add(48 * time.Hour),
		RevokedCertificateEntries: []x509.RevocationListEntry{
			{SerialNumber: big.NewInt(revokedSerial), RevocationTime: past},
		},
	}, ca.leaf, ca.key)))
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
