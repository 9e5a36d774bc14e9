package direct

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/settings/routespec"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/tls/certs"
)

// material is the text that a Spec's references stood for when they were read.
type material struct {
	pairs map[string]*table.Certificate
	cas   map[routespec.PEM]*table.Authority
	// faults say why a certificate, by its name, or a CA could not be read.
	pairFaults map[string]error
	caFaults   map[routespec.PEM]error
}

// load reads every reference. Where one fails, it keeps what old has.
func load(certificates []routespec.Certificate, entries []*entry, old material) (material, error) {
	m := material{pairs: map[string]*table.Certificate{}, cas: map[routespec.PEM]*table.Authority{}, pairFaults: map[string]error{}, caFaults: map[routespec.PEM]error{}}
	var errs []error
	for _, c := range certificates {
		pair, err := readPair(c)
		if err != nil {
			errs, m.pairFaults[c.Name] = append(errs, err), err
		}
		if was := old.pairs[c.Name]; err != nil || was != nil && slices.EqualFunc(was.TLS.Certificate, pair.TLS.Certificate, bytes.Equal) {
			pair = was
		}
		m.pairs[c.Name] = pair
	}
	loadCA := func(at routespec.Place, field string, source routespec.PEM) {
		if _, done := m.cas[source]; done || source == (routespec.PEM{}) {
			return
		}
		ca, err := readCA(source)
		if err != nil {
			m.caFaults[source] = at.Errorf(field, "%w", err)
			errs = append(errs, m.caFaults[source])
		}
		if was := old.cas[source]; err != nil || was != nil && was.Digest == ca.Digest {
			ca = was
		}
		m.cas[source] = ca
	}
	for _, e := range entries {
		loadCA(e.at, "ca", e.verify.CA)
		loadCA(e.at, "check.ca", e.check.CA)
	}
	return m, errors.Join(errs...)
}

// lacks returns why an entry cannot be served, if it needs something that has never been read.
func (m *material) lacks(e *entry) error {
	for _, source := range []routespec.PEM{e.verify.CA, e.check.CA} {
		if m.cas[source] == nil && m.caFaults[source] != nil {
			return m.caFaults[source]
		}
	}
	if m.pairs[e.certificate] == nil {
		return m.pairFaults[e.certificate]
	}
	return nil
}

func readPEM(source routespec.PEM) (string, error) {
	text, err := source.Read()
	switch {
	case err != nil:
		return "", err
	case strings.Contains(text, "-----BEGIN "):
		return strings.TrimPrefix(text, "\ufeff"), nil
	case source.Text != "":
		return "", errors.New("expected PEM text, {file: PATH} or {env: NAME}")
	}
	return "", errors.New(source.String() + " holds no PEM text (expected UTF-8 with a BEGIN line)")
}

func readPair(c routespec.Certificate) (*table.Certificate, error) {
	certificate, err := readPEM(c.Certificate)
	if err != nil {
		return nil, c.At().Errorf("certificate", "%w", err)
	}
	var key string
	if c.Key != (routespec.PEM{}) {
		if key, err = readPEM(c.Key); err != nil {
			return nil, c.At().Errorf("key", "%w", err)
		}
	}
	chain, err := certs.ParsePair(certificate, key)
	if err != nil {
		return nil, c.At().Errorf("", "%w", err)
	}
	return chain, nil
}

func readCA(source routespec.PEM) (*table.Authority, error) {
	text, err := readPEM(source)
	if err != nil {
		return nil, err
	}
	return certs.ParseAuthority(source.String(), text)
}
