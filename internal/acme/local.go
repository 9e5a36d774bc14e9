package acme

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"net"
	"time"

	"go.uber.org/zap"
)

const (
	localName = "local-ca"
	// localFile is the local CA's certificate, for its users to trust.
	localFile                        = folderName + "/local-ca.crt"
	localLifetime, localLeafLifetime = 20 * 365 * 24 * time.Hour, 90 * 24 * time.Hour
)

// signLocally is order for the local CA, which it makes at first need.
func (j *job) signLocally(ctx context.Context) (chain, key string, err error) {
	ca, err := change(ctx, j.store, localName, func(r *Record) (write bool, err error) {
		if write = r.Key == ""; write {
			// Whoever steals its key can pose as no public name, and as no address.
			r.Chain, r.Key, err = sign(&x509.Certificate{
				Subject: pkix.Name{CommonName: "zonerouter local CA " + rand.Text()[:8]}, KeyUsage: x509.KeyUsageCertSign,
				IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
				PermittedDNSDomainsCritical: true, PermittedDNSDomains: localDomains,
				ExcludedIPRanges: []*net.IPNet{{IP: make(net.IP, 4), Mask: make(net.IPMask, 4)}, {IP: make(net.IP, 16), Mask: make(net.IPMask, 16)}},
			}, localLifetime, nil)
		}
		return write, err
	})
	if err != nil {
		return "", "", err
	}
	file, err := j.dir.Replace(localFile, func(w io.Writer) error {
		_, err := io.WriteString(w, ca.Chain)
		return err
	})
	if err != nil {
		return "", "", err
	}
	file.Close()
	j.log.Info("no public CA signs this name, so the local CA does; have clients trust it", zap.String("host", j.subject.Host), zap.String("ca", j.dir.Path(localFile)))
	return sign(&x509.Certificate{DNSNames: []string{j.subject.Host}, KeyUsage: x509.KeyUsageDigitalSignature}, localLeafLifetime, &ca)
}

// sign makes a certificate with a new key. Without an issuer it signs itself.
func sign(template *x509.Certificate, life time.Duration, issuer *Record) (chain, key string, err error) {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(life)
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if key, err = newKey(); err != nil {
		return "", "", err
	}
	own, err := parseKey(key)
	parent, signer := template, own
	if err == nil && issuer != nil {
		if parent, err = leafOf(issuer.Chain); err == nil {
			signer, err = parseKey(issuer.Key)
		}
	}
	if err != nil {
		return "", "", err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, own.Public(), signer)
	return encode("CERTIFICATE", der), key, err
}
