package certs

import (
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
)

const begin = "-----BEGIN"

// CheckPEM returns an error, with its line, for the first block of PEM text that
// a reader would pass over in silence: one that is damaged, or that holds
// certificates in a form other than CERTIFICATE. A chain that loses a block so
// still loads, and fails only at its clients. Lines that start with # are comments.
func CheckPEM(text string) error {
	return checkBlocks(text, append([]string{"PKCS7"}, openSSLTypes...))
}

// openSSLTypes are OpenSSL's other labels of a certificate. Settings of trust may
// follow it, even a refusal, so such a block can be served but not trusted.
var openSSLTypes = []string{"TRUSTED CERTIFICATE", "X509 CERTIFICATE"}

// relabel turns a block of one of the openSSLTypes into a plain certificate.
func relabel(block *pem.Block) {
	var certificate asn1.RawValue
	if _, err := asn1.Unmarshal(block.Bytes, &certificate); err == nil {
		block.Bytes = certificate.FullBytes
	}
	block.Type = "CERTIFICATE"
}

func checkBlocks(text string, unread []string) error {
	text = strings.TrimPrefix(text, "\ufeff")
	number, offset := 0, 0
	for line := range strings.Lines(text) {
		rest := text[offset:]
		number, offset = number+1, offset+len(line)
		if !strings.Contains(line, begin) || strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		// Package pem would skip a damaged block and return the next.
		if next := strings.Index(rest[1:], begin); next >= 0 {
			rest = rest[:1+next]
		}
		block, _ := pem.Decode([]byte(rest))
		switch {
		case block == nil:
			return fmt.Errorf("the block on line %d is unreadable: is it indented, cut short, joined to other text, or missing its line breaks?", number)
		case slices.Contains(unread, block.Type):
			return fmt.Errorf("the block on line %d is of the type %s; convert it to CERTIFICATE, as with openssl", number, block.Type)
		}
	}
	return nil
}
