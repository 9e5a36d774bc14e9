package profile

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
)

var defaultCurves = []tls.CurveID{tls.X25519MLKEM768, tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521}

// curveNames holds, in lower case, the names of IANA, NIST, OpenSSL and Go.
var curveNames = map[string]tls.CurveID{
	"x25519":    tls.X25519,
	"secp256r1": tls.CurveP256, "p-256": tls.CurveP256, "curvep256": tls.CurveP256, "prime256v1": tls.CurveP256,
	"secp384r1": tls.CurveP384, "p-384": tls.CurveP384, "curvep384": tls.CurveP384,
	"secp521r1": tls.CurveP521, "p-521": tls.CurveP521, "curvep521": tls.CurveP521,

	"x25519mlkem768":     tls.X25519MLKEM768,
	"secp256r1mlkem768":  tls.SecP256r1MLKEM768,
	"secp384r1mlkem1024": tls.SecP384r1MLKEM1024,
}

func (p *Profile) setCurves(s setting) error {
	names := s.list()
	if len(names) == 0 {
		p.curves = defaultCurves
		return nil
	}
	var skipped []string
	for _, name := range names {
		// OpenSSL marks optional groups with "?", and a client's key shares with "*".
		if id, ok := curveNames[strings.ToLower(strings.TrimLeft(name, "?*"))]; !ok {
			skipped = append(skipped, name)
		} else if !slices.Contains(p.curves, id) {
			p.curves = append(p.curves, id)
		}
	}
	if len(p.curves) == 0 {
		return fmt.Errorf("%v names no supported group; expected some of X25519MLKEM768, X25519, secp256r1, secp384r1 and secp521r1", s)
	}
	p.warnSkipped(s, skipped)
	return nil
}

// isClassical reports whether a group works before TLS 1.3, as hybrids do not.
func isClassical(id tls.CurveID) bool {
	return id == tls.X25519 || id == tls.CurveP256 || id == tls.CurveP384 || id == tls.CurveP521
}
