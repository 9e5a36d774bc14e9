// Package clientauth checks client certificates as OpenShift's router does:
// against a CA bundle, revocation lists and a pattern for the subject.
//
// A [Verifier] is applied to a server's [tls.Config], where it fails the
// handshake of a client that is not trusted. After the handshake,
// [Verifier.Identify] says whether the subject is allowed, and gives the X-SSL-*
// headers. The bundle and the lists may change while connections are served;
// every handshake, resumed or not, is judged by those of the moment.
//
// Whatever cannot be checked is refused. Once any revocation list is called for,
// every CA in a client's chain needs a current one.
package clientauth

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// Mode says whether clients present a certificate.
type Mode string

// The modes.
const (
	Required Mode = "required"
	Optional Mode = "optional"
	// None asks for no certificate, but still filters and sets headers.
	None Mode = "none"
)

// Config describes a [Verifier].
type Config struct {
	// Mode turns everything off if it is empty.
	Mode Mode
	// CAFile is a PEM bundle. Empty means the system's CAs.
	CAFile string
	// CRLFile holds revocation lists in PEM, or one in DER. Without it they are
	// downloaded from the distribution points of the certificates in CAFile.
	CRLFile string
	// Filter is an RE2 pattern that is searched for in the subject, written as
	// /O=Acme/CN=bob. One that does not compile is logged, and allows no one.
	Filter string
	// Log may be nil.
	Log *zap.Logger
}

// Verifier checks the certificates of a server's clients. Its methods may be
// called concurrently. A nil *Verifier asks for nothing and allows everyone.
type Verifier struct {
	config Config
	mode   tls.ClientAuthType
	// allows is nil without a filter.
	allows func(subject string) bool
	now    func() time.Time

	// trust is what handshakes read.
	trust atomic.Pointer[trust]
	// bundleChanged wakes Run.
	bundleChanged chan struct{}

	// mu guards the parts from which trust is built.
	mu         sync.Mutex
	bundle     *bundle
	fromFile   []*revocationList
	downloaded map[source][]*revocationList
}

var modes = map[Mode]tls.ClientAuthType{
	Required: tls.RequireAndVerifyClientCert,
	Optional: tls.VerifyClientCertIfGiven,
	None:     tls.NoClientCert,
}

// New reads the files of config. It returns nil if the mode is empty.
func New(config Config) (*Verifier, error) {
	if config.Mode == "" {
		return nil, nil
	}
	mode, ok := modes[config.Mode]
	if !ok {
		return nil, fmt.Errorf("the client certificate mode is %q; expected required, optional or none", config.Mode)
	}
	config.Log = cmp.Or(config.Log, zap.NewNop())
	v := &Verifier{
		config: config, mode: mode, now: time.Now,
		bundle: &bundle{}, bundleChanged: make(chan struct{}, 1), downloaded: map[source][]*revocationList{},
	}
	if config.Filter != "" {
		if pattern, err := regexp.Compile(config.Filter); err == nil {
			v.allows = pattern.MatchString
		} else {
			v.allows = func(string) bool { return false }
			config.Log.Error("The client subject filter is not an RE2 pattern, so every HTTPS request will get 403", zap.Error(err))
		}
	}
	if err := v.Reload(); err != nil {
		return nil, err
	}
	return v, nil
}

// Files returns the files whose change calls for [Verifier.Reload].
func (v *Verifier) Files() (files []string) {
	if v == nil {
		return nil
	}
	for _, file := range []string{v.config.CAFile, v.config.CRLFile} {
		if file != "" {
			files = append(files, file)
		}
	}
	return files
}

// Reload reads the CA bundle and the CRL file again. One that fails keeps its
// last good contents, and does not hold back the other.
func (v *Verifier) Reload() error {
	if v == nil {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	defer v.publish()
	return errors.Join(v.reloadBundle(), v.reloadLists())
}

func (v *Verifier) reloadBundle() error {
	if v.config.CAFile == "" {
		return nil
	}
	b, err := readFile(v.config.CAFile, parseBundle)
	if err != nil {
		return fmt.Errorf("client CA bundle: %w", err)
	}
	if b.pool.Equal(v.bundle.pool) {
		return nil
	}
	v.bundle = b
	select {
	case v.bundleChanged <- struct{}{}:
	default:
	}
	return nil
}

func (v *Verifier) reloadLists() error {
	if v.config.CRLFile == "" {
		return nil
	}
	lists, err := readFile(v.config.CRLFile, parseLists)
	if err != nil {
		return fmt.Errorf("client CRL file: %w", err)
	}
	for _, l := range lists {
		if err := l.checkTime(v.now()); err != nil {
			v.config.Log.Warn("A list in the client CRL file is not current; without another, its CA's clients are refused", zap.Error(err))
		}
	}
	v.fromFile = lists
	return nil
}

// publish rebuilds what handshakes read. The caller holds mu.
func (v *Verifier) publish() {
	t := &trust{bundle: v.bundle}
	if v.config.CRLFile != "" {
		t.require(v.fromFile)
	} else {
		for _, s := range v.bundle.sources {
			t.require(v.downloaded[s])
		}
	}
	v.trust.Store(t)
}

// Apply makes a server that uses config check its clients. Call it last, on the
// very Config that is given to [tls.Server]: it wraps GetConfigForClient and
// VerifyConnection, and a later clone would still lead back to config.
func (v *Verifier) Apply(config *tls.Config) {
	if v == nil {
		return
	}
	choose := config.GetConfigForClient
	v.secure(config)
	// The CAs are named to the client, which picks its certificate by them, so
	// each handshake needs a Config with the present ones.
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (chosen *tls.Config, err error) {
		if choose != nil {
			if chosen, err = choose(hello); err != nil {
				return nil, err
			}
		}
		if chosen == nil {
			chosen = config.Clone()
			chosen.ClientCAs = v.trust.Load().pool
		} else {
			chosen = chosen.Clone()
			v.secure(chosen)
		}
		return chosen, nil
	}
}

func (v *Verifier) secure(config *tls.Config) {
	config.ClientAuth, config.ClientCAs = v.mode, v.trust.Load().pool
	// Resumption skips VerifyPeerCertificate, but not this.
	next := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) (err error) {
		if len(state.PeerCertificates) > 0 {
			err = v.trust.Load().check(state.VerifiedChains, v.now())
		}
		if err == nil && next != nil {
			err = next(state)
		}
		return err
	}
}
