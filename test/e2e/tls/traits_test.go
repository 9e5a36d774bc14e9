//go:build e2e

package tls_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// A peer is a client or a pod, played by OpenSSL. The zero value is an ordinary one.
type peer struct {
	name string
	// options are those of s_client or s_server.
	options string
	// path is asked of s_server, to which some are commands.
	path string
	// key is one of keyKinds.
	key string
	// sign holds options of "openssl x509" for the leaf, and leaf, middle and root
	// extensions. There is an intermediate if middle is set.
	sign, leaf, middle, root string
	// alias is how the leaf spells its issuer, if not as "/O=Acme Inc".
	alias string
	// forged has the leaf signed by another key, in its issuer's name.
	forged bool

	// differs, if not zero, is a documented difference from HAProxy.
	differs difference
}

type difference int

const (
	// lacking: crypto/tls or crypto/x509 cannot serve it.
	lacking difference = 1 + iota
	// lackingInClients: the same, for a client's certificate only.
	lackingInClients
	// lenient: the router serves it, though some builds of OpenSSL do not.
	lenient
)

const (
	isCA    = "basicConstraints=critical,CA:TRUE"
	longPSS = "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:max"
)

var keyKinds = map[string]string{
	"rsa": "RSA", "ca": "RSA", "middle": "RSA", "rsa1024": "RSA -pkeyopt rsa_keygen_bits:1024", "rsa-pss": "RSA-PSS",
	"p256": "EC -pkeyopt group:P-256", "p384": "EC -pkeyopt group:P-384", "p521": "EC -pkeyopt group:P-521",
	"brainpool": "EC -pkeyopt group:brainpoolP256r1", "ed25519": "ED25519", "ed448": "ED448",
}

// Each list is one way in which peers vary.
var (
	keys = []peer{
		{key: "rsa"}, {key: "p256"}, {key: "p384"}, {key: "p521"}, {key: "ed25519"},
		{key: "rsa1024", differs: lenient},
		{key: "rsa-pss", differs: lacking}, {key: "ed448", differs: lacking}, {key: "brainpool", differs: lacking},
	}
	signatures = []peer{
		{sign: "-sha384"}, {sign: "-sha512"}, {sign: "-sha1"}, {sign: "-md5"}, {sign: "-days -1"},
		{sign: "-set_serial -77"}, {sign: "-set_serial 0"}, {sign: "-set_serial 0x" + strings.Repeat("7f", 30)},
		{sign: "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest"},
		{sign: longPSS, differs: lackingInClients}, {sign: "-sha224", differs: lacking},
		{sign: longPSS + " -days -1"}, {sign: longPSS + " -sha1"}, {sign: "-sha3-256", differs: lacking},
	}
	issuers = []peer{
		{forged: true}, {alias: "/O=Other"}, {alias: "/O=ACME  inc", differs: lackingInClients},
		{middle: isCA}, {middle: "basicConstraints=CA:FALSE"}, {middle: "keyUsage=keyCertSign"},
		{middle: isCA + "\nkeyUsage=digitalSignature"}, {middle: isCA + "\nextendedKeyUsage=codeSigning"},
		{middle: isCA, root: isCA + ",pathlen:0"},
		{middle: isCA + "\nnameConstraints=critical,permitted;DNS:apps.test"},
		{middle: isCA + "\nnameConstraints=critical,permitted;DNS:else.test"},
		{root: "basicConstraints=CA:FALSE"}, {root: "keyUsage=keyCertSign", differs: lackingInClients},
		{root: isCA + "\nnameConstraints=critical,excluded;dirName:other\n[other]\nO=Other", differs: lacking},
	}
	extensions = []peer{
		{leaf: "extendedKeyUsage=serverAuth"}, {leaf: "extendedKeyUsage=clientAuth"}, {leaf: "extendedKeyUsage=codeSigning"},
		{leaf: isCA}, {leaf: "1.2.3.4=DER:0500"}, {leaf: "1.2.3.4=critical,DER:0500"},
		{leaf: "subjectAltName=DNS:under_score.apps.test"}, {leaf: "certificatePolicies=critical,1.2.3.4"},
		{leaf: "extendedKeyUsage=anyExtendedKeyUsage", differs: lenient}, {leaf: "keyUsage=cRLSign", differs: lenient},
		{leaf: "nsCertType=critical,server,client", differs: lacking},
	}
	ciphers = []peer{
		{options: "-tls1_3 -ciphersuites TLS_AES_256_GCM_SHA384"}, {options: "-tls1_3 -ciphersuites TLS_CHACHA20_POLY1305_SHA256"},
		{options: "-tls1_3 -ciphersuites TLS_AES_128_CCM_SHA256"},
		{options: "-tls1_2"}, {options: "-tls1_2 -cipher ECDHE+CHACHA20"}, {options: "-tls1_2 -cipher ECDHE+AES256+SHA1"},
		{options: "-tls1_2 -cipher ECDHE-RSA-AES128-SHA256:ECDHE-ECDSA-AES128-SHA256"},
		{options: "-tls1_2 -cipher AES256-GCM-SHA384"}, {options: "-tls1_2 -cipher AES128-SHA256"}, {options: "-tls1_2 -cipher AES256-SHA"},
		{options: tls11}, {options: "-tls1_2 -cipher NULL-SHA256@SECLEVEL=0"},
		{options: "-tls1_2 -cipher ECDHE-RSA-AES256-SHA384", differs: lacking}, {options: "-tls1_2 -cipher AES256-SHA256", differs: lacking},
		{options: "-tls1_2 -cipher DHE-RSA-AES128-GCM-SHA256", differs: lacking},
	}
	groups = []peer{
		{options: "-groups X25519:P-256:P-384:P-521"}, {options: "-groups P-521:P-384:P-256"}, {options: "-groups X448:P-384:P-256:P-521"},
		{options: "-tls1_3 -groups X448", differs: lacking}, {options: "-tls1_3 -groups ffdhe2048", differs: lacking},
	}
	habits = []peer{
		{options: "-no_ticket"}, {options: "-no_middlebox"}, {options: "-no_etm"}, {options: "-max_send_frag 512"},
		{options: "-record_padding 512"}, {options: "-comp"}, {options: "-bugs"}, {options: "-alpn http/1.1"},
		{options: "-sigalgs RSA-PSS+SHA512:ECDSA+SHA256:ECDSA+SHA384:ECDSA+SHA512:ed25519"},
		{options: "-tls1_2 -sigalgs RSA+SHA224 -cipher ECDHE", differs: lacking},
	}
)

// peers returns each trait alone, and then mixtures of those that make no
// difference. A signature that crypto/x509 does not know takes another path
// through the router, so with podChains it also meets every issuer and extension.
func peers(mixtures int, podChains bool, lists ...[]peer) (all []peer) {
	for _, list := range lists {
		all = append(all, list...)
	}
	if podChains {
		for _, p := range slices.Concat(issuers, extensions) {
			p.sign = longPSS
			all = append(all, p)
		}
	}
	random := rand.New(rand.NewPCG(19, 1))
	for range mixtures {
		var mixed peer
		for _, list := range lists {
			if p := list[random.IntN(len(list))]; p.differs == 0 && random.IntN(3) > 0 {
				mixed = peer{
					options: mixed.options + " " + p.options, key: mixed.key + p.key, sign: mixed.sign + p.sign, alias: mixed.alias + p.alias,
					leaf: mixed.leaf + p.leaf, middle: mixed.middle + p.middle, root: mixed.root + p.root, forged: mixed.forged || p.forged,
				}
			}
		}
		all = append(all, mixed)
	}
	for i := range all {
		all[i].name = fmt.Sprint("p", i)
	}
	return all
}

// workshop makes keys and certificates with OpenSSL.
type workshop struct {
	t   *testing.T
	dir string
}

func (w workshop) openssl(words string, more ...string) {
	w.t.Helper()
	testkit.Run(w.t, "openssl", append(strings.Fields(words), more...)...)
}

// key returns the file of the one key of a kind. Its request is beside it.
func (w workshop) key(kind string) string {
	path := filepath.Join(w.dir, kind+".key")
	if _, err := os.Stat(path); err != nil {
		w.openssl("genpkey -out " + path + " -algorithm " + keyKinds[kind])
		w.openssl("req -new -subj /CN=request -key " + path + " -out " + path + ".csr")
	}
	return path
}

// credentials are the files of a peer.
type credentials struct{ cert, key, middle, root string }

func (c credentials) options() string {
	options := " -cert " + c.cert + " -key " + c.key
	if c.middle != "" {
		options += " -cert_chain " + c.middle
	}
	return options
}

func digest(texts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(texts, "\x00"))))
}

// issue makes each distinct certificate once. Roots that differ have different names.
func (w workshop) issue(p peer) (c credentials) {
	sign := func(key, subject, extensions, options string) string {
		path := filepath.Join(w.dir, digest(key, subject, extensions, options))
		if _, err := os.Stat(path); err == nil {
			return path
		}
		testkit.WriteFile(w.t, path+".ext", extensions+"\n")
		w.openssl(fmt.Sprintf("x509 -req -in %s.csr -out %s -extfile %[2]s.ext %s", w.key(key), path, options), "-subj", subject)
		return path
	}
	newRoot := func(key, organisation string) string {
		return sign(key, organisation+"/CN="+digest(p.root), cmp.Or(p.root, isCA), "-key "+w.key(key))
	}
	by := func(cert, key string) string { return fmt.Sprintf("-CA %s -CAkey %s ", cert, w.key(key)) }

	c.root = newRoot("ca", "/O=Acme Inc")
	issuer := by(c.root, "ca")
	switch {
	case p.forged:
		issuer = by(newRoot("middle", "/O=Acme Inc"), "middle")
	case p.alias != "":
		issuer = by(newRoot("ca", p.alias), "ca")
	case p.middle != "":
		c.middle = sign("middle", "/CN=middle", p.middle, issuer)
		issuer = by(c.middle, "middle")
	}
	kind := cmp.Or(p.key, "rsa")
	c.cert, c.key = sign(kind, "/CN=shop.apps.test", "subjectAltName=DNS:shop.apps.test\n"+p.leaf, issuer+p.sign), w.key(kind)
	return c
}

func (w workshop) read(path string) string {
	text, err := os.ReadFile(path)
	testkit.Must(w.t, err)
	return string(text)
}
