package proxy

import (
	"crypto/tls"
	"slices"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// shake makes a handshake and, over HTTP/1.1, a request, which brings the ticket.
func (r *rig) shake(config *tls.Config) (tls.ConnectionState, error) {
	r.t.Helper()
	config.InsecureSkipVerify = true
	conn, err := tls.Dial("tcp", r.https, config)
	if err != nil {
		return tls.ConnectionState{}, err
	}
	defer conn.Close()
	if conn.ConnectionState().NegotiatedProtocol != "h2" {
		newPeer(r.t, conn).send(get).expectStatus(503)
	}
	return conn.ConnectionState(), nil
}

func TestHTTP2NeedsTLSThatIsFitForIt(t *testing.T) {
	cbc, gcm := []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA}, []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256}
	type side struct {
		newest uint16
		suites []uint16
	}
	for name, c := range map[string]struct {
		router, client side
		http2          bool
	}{
		"TLS 1.3 has its own ciphers": {side{0, cbc}, side{0, cbc}, true},
		"TLS 1.2":                     {side{0, slices.Concat(cbc, gcm)}, side{tls.VersionTLS12, nil}, true},
		"an old client":               {side{}, side{tls.VersionTLS11, nil}, false},
		"an old router":               {side{tls.VersionTLS11, nil}, side{}, false},
		"a client with only CBC":      {side{}, side{tls.VersionTLS12, cbc}, false},
		"a router with only CBC":      {side{tls.VersionTLS12, cbc}, side{}, false},
	} {
		config := func(s side) *tls.Config {
			return &tls.Config{MinVersion: tls.VersionTLS11, MaxVersion: s.newest, CipherSuites: s.suites}
		}
		client := config(c.client)
		client.NextProtos = []string{"h2", "http/1.1"}
		state, err := start(t, Config{TLS: config(c.router)}).shake(client)
		if err != nil || (state.NegotiatedProtocol == "h2") != c.http2 {
			t.Errorf("%s: got %q, %v", name, state.NegotiatedProtocol, err)
		}
	}
}

// oneSession offers its session to any server name.
type oneSession struct{ session *tls.ClientSessionState }

func (c *oneSession) Get(string) (*tls.ClientSessionState, bool) { return c.session, c.session != nil }
func (c *oneSession) Put(_ string, s *tls.ClientSessionState)    { c.session = s }

func TestASessionResumesOnlyUnderItsServerName(t *testing.T) {
	r := start(t, Config{})
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		var cache oneSession
		var resumed []bool
		for _, name := range []string{"a.test", "A.test", "a.test", "b.test", "b.test", "", ""} {
			state, err := r.shake(&tls.Config{ServerName: name, MaxVersion: version, ClientSessionCache: &cache})
			testkit.Must(t, err)
			resumed = append(resumed, state.DidResume)
		}
		if want := []bool{false, true, true, false, true, false, true}; !slices.Equal(resumed, want) {
			t.Errorf("%s: resumed %v, want %v", tls.VersionName(version), resumed, want)
		}
	}
}

func TestAServerNameFoldsOnlyInASCII(t *testing.T) {
	r := start(t, Config{StrictSNI: true}, to(nowhere, at("k", "k.example", ""), own(certificate("k.example"))))
	_, err := r.shake(&tls.Config{ServerName: "K.example"})
	testkit.Must(t, err)
	if _, err := r.shake(&tls.Config{ServerName: "\u212A.example"}); err == nil {
		t.Error("the Kelvin sign got the certificate of k.example")
	}
}
