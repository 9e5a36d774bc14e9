//go:build e2e

package tls_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
)

// These tests put the same peers before the router and before HAProxy, which
// must serve and refuse alike. docs/tls.md lists the differences.

const haproxyDefaults = `
defaults
  mode http
  timeout connect 30s
  timeout client 30s
  timeout server 30s
  retries 0
`

// withoutSNI has a newer HAProxy name no host to pods, like the stock router.
const withoutSNI = `
.if version_atleast(3.3)
  default-server no-sni-auto
.endif
`

// jury compares outcomes.
type jury struct {
	served, refused, unlike int
}

func newJury(t *testing.T) *jury {
	j := new(jury)
	t.Cleanup(func() {
		t.Logf("against HAProxy %s: %d served by both, %d refused by both, %d differ", testkit.HAProxyVersion(t), j.served, j.refused, j.unlike)
		if j.served == 0 || j.refused == 0 {
			t.Error("that proves nothing")
		}
	})
	return j
}

func (j *jury) judge(t *testing.T, what string, differs difference, ours, theirs bool) {
	t.Helper()
	switch {
	case ours != theirs:
		j.unlike++
		t.Logf("served by the router: %v, and not so by HAProxy: %s", ours, what)
	case ours:
		j.served++
	default:
		j.refused++
	}
	if want := map[difference]bool{0: theirs, lacking: false, lenient: true}[differs]; ours != want {
		t.Errorf("%s: served by the router: %v, by HAProxy: %v", what, ours, theirs)
	}
}

func (p peer) String() string {
	return strings.Join(strings.Fields(fmt.Sprintf("%s: %s %s %s leaf[%s] middle[%s] root[%s] alias[%s] forged[%v]",
		p.name, p.options+" "+p.path, p.key, p.sign, p.leaf, p.middle, p.root, p.alias, p.forged)), " ")
}

// as returns the difference that holds for a client or for a pod.
func (p peer) as(client bool) difference {
	switch {
	case p.differs != lackingInClients:
		return p.differs
	case client:
		return lacking
	}
	return 0
}

// anyStrength lets the OpenSSL that plays a peer use whatever it is given.
const anyStrength = "-cipher DEFAULT@SECLEVEL=0 "

func TestPodsAsBehindHAProxy(t *testing.T) {
	t.Parallel()
	w, front := workshop{t, t.TempDir()}, testkit.FreeAddr(t)
	all := peers(testkit.Sized(15, 400), true, keys, signatures, issuers, extensions, ciphers, groups, habits)
	all = append(all, peer{name: "renegotiating", options: "-tls1_2", path: "reneg", differs: lacking})
	config := haproxyDefaults + withoutSNI + "frontend all\n  bind " + front + "\n  use_backend %[req.hdr(host),field(1,.)]\n"
	routes, pods := "", make([][]string, len(all))
	for i, p := range all {
		c, addr := w.issue(p), testkit.FreeAddr(t)
		pods[i] = strings.Fields("s_server -www -accept " + addr + " " + anyStrength + p.options + c.options())
		config += fmt.Sprintf("backend %s\n  server pod %s ssl verify required ca-file %s\n", p.name, addr, c.root)
		routes += fmt.Sprintf(manifest, p.name, fmt.Sprintf("termination: reencrypt, insecureEdgeTerminationPolicy: Allow, destinationCACertificate: %q",
			w.read(c.root)), netip.MustParseAddrPort(addr).Port())
	}
	testkit.StartHAProxy(t, config, front)
	router := testkit.StartRouter(t, "--manifests", file(t, "routes.yaml", routes))
	ours, theirs, j := router.Client(t, nil), testkit.Ports{HTTP: front}.Client(t, nil), newJury(t)

	// A refusal comes only after the router's retries, so several pods take their turn at once.
	type outcome struct{ ours, theirs bool }
	outcomes, room := make([]chan outcome, len(all)), make(chan struct{}, 16)
	for i, p := range all {
		room <- struct{}{}
		pod := testkit.Start(t, exec.Command(testkit.Tool(t, "openssl"), pods[i]...))
		pod.AwaitOutput("ACCEPT")
		outcomes[i] = make(chan outcome, 1)
		go func() {
			url := "http://" + p.name + ".apps.test/" + p.path
			o := outcome{answers(ours, url), answers(theirs, url)}
			pod.Kill()
			<-room
			outcomes[i] <- o
		}()
	}
	for i, p := range all {
		o := <-outcomes[i]
		j.judge(t, p.String(), p.as(false), o.ours, o.theirs)
	}
}

func answers(client *http.Client, url string) bool {
	response, err := client.Get(url)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == 200
}

// servesClient reports whether OpenSSL, with these options, gets a page from addr.
func servesClient(t *testing.T, addr, options string) bool {
	const request = "GET / HTTP/1.1\r\nHost: shop.apps.test\r\nConnection: close\r\n\r\n"
	args := strings.Fields("s_client -quiet -connect " + addr + " -servername shop.apps.test " + anyStrength + options)
	return converse(t, request, "openssl", args...).lacks(served) == nil
}

// frontHAProxy ends TLS with the options of a bind line.
func frontHAProxy(t *testing.T, bind string) (addr, config string) {
	addr = testkit.FreeAddr(t)
	return addr, haproxyDefaults + "frontend all\n  bind " + addr + " ssl " + bind + "\n  http-request return status 200\n"
}

func TestClientsAsBeforeHAProxy(t *testing.T) {
	t.Parallel()
	w, j := workshop{t, t.TempDir()}, newJury(t)
	wishes := []peer{
		{options: "-maxfraglen 512"}, {options: "-status"}, {options: "-alpn unknown"}, {options: "-nextprotoneg http/1.1"},
		{options: "-enable_pha"}, {options: "-serverinfo 18,4660"}, {options: "-allow_no_dhe_kex"},
		{options: "-servername SHOP.apps.test"}, {options: "-servername 127.0.0.1"},
		{options: "-servername shop.apps.test.", differs: lacking},
	}
	for key, lists := range map[string][][]peer{"rsa": {ciphers, groups, habits, wishes}, "p256": {ciphers}} {
		c := w.issue(peer{key: key})
		pem := file(t, "site.pem", w.read(c.cert)+w.read(c.key))
		addr, config := frontHAProxy(t, "crt "+pem)
		testkit.StartHAProxy(t, config, addr)
		router := startSite(t, "DEFAULT_CERTIFICATE_PATH="+pem)
		for _, p := range peers(testkit.Sized(2, 50)*(len(lists)-1), false, lists...) {
			j.judge(t, key+" "+p.String(), p.differs, servesClient(t, router.HTTPS, p.options), servesClient(t, addr, p.options))
		}
	}
}

func TestClientCertificatesAsBeforeHAProxy(t *testing.T) {
	t.Parallel()
	w, j := workshop{t, t.TempDir()}, newJury(t)
	all := peers(testkit.Sized(5, 200), false, keys, signatures, issuers, extensions)
	bundle, options := "", make([]string, len(all))
	for i, p := range all {
		c := w.issue(p)
		options[i] = c.options()
		if root := w.read(c.root); !strings.Contains(bundle, root) {
			bundle += root
		}
	}
	cas := file(t, "cas.pem", bundle)
	addr, config := frontHAProxy(t, "crt "+file(t, "site.pem", serverCert.PEM())+" verify required ca-file "+cas)
	testkit.StartHAProxy(t, config, addr)
	router := startSite(t, "--client-auth", "required", "--client-ca", cas)
	for i, p := range all {
		j.judge(t, p.String(), p.as(true), servesClient(t, router.HTTPS, options[i]), servesClient(t, addr, options[i]))
	}
}

const withCertificate = `
apiVersion: zonerouter.io/v1
kind: RouterConfig
certificates: [{name: shop, certificate: {file: %q}}]
routes: [{host: shop.apps.test, to: [%q], certificate: shop}]
`

func TestFilesThatHAProxyLoads(t *testing.T) {
	t.Parallel()
	w, j := workshop{t, t.TempDir()}, newJury(t)
	type sample struct {
		text    string
		differs difference
	}
	samples := map[string]sample{}
	for _, p := range keys {
		c := w.issue(p)
		samples[p.key] = sample{w.read(c.cert) + w.read(c.key), p.differs}
	}
	c := w.issue(peer{middle: isCA})
	cert, key, middle := w.read(c.cert), w.read(c.key), w.read(c.middle)
	printed := func(command string) string {
		out := filepath.Join(w.dir, "printed")
		w.openssl(command + " -out " + out)
		return w.read(out)
	}
	negative := w.issue(peer{sign: "-set_serial -1"})
	bundled := printed("crl2pkcs7 -nocrl -certfile " + c.middle)
	for name, text := range map[string]string{
		"the key first":      key + cert + middle,
		"the key between":    cert + key + middle,
		"the leaf last":      middle + cert + key,
		"no key":             cert,
		"another key":        cert + w.read(w.key("p256")),
		"a second key":       cert + key + w.read(w.key("p256")),
		"PKCS #1":            cert + printed("rsa -traditional -in "+c.key),
		"DH parameters":      cert + key + printed("genpkey -genparam -algorithm DH -pkeyopt group:ffdhe2048"),
		"EC parameters":      printed("ecparam -name prime256v1") + samples["p256"].text,
		"a request":          w.read(c.key+".csr") + cert + key,
		"a public key":       cert + printed("pkey -pubout -in "+c.key) + key,
		"a list":             cert + key + serverCA.CRLPEM(),
		"a dump":             printed("x509 -text -in "+c.cert) + printed("pkey -text -in "+c.key),
		"settings of trust":  printed("x509 -addtrust serverAuth -in "+c.cert) + key,
		"an old label":       strings.ReplaceAll(cert, "CERTIFICATE", "X509 CERTIFICATE") + key,
		"a stranger":         cert + serverCA.CertPEM + key,
		"the leaf twice":     cert + cert + key,
		"CRLF":               strings.ReplaceAll(cert+key, "\n", "\r\n"),
		"a BOM":              "\ufeff" + cert + key,
		"blanks at the ends": strings.ReplaceAll(cert+key, "\n", " \n"),
		"no last line break": strings.TrimSpace(cert + key),
		"a negative serial":  w.read(negative.cert) + key,
	} {
		samples[name] = sample{text: text}
	}
	// HAProxy drops these blocks in silence, and its clients then lack the chain.
	samples["PKCS #7"] = sample{cert + key + bundled, lacking}
	samples["an indented block"] = sample{cert + key + " " + strings.ReplaceAll(middle, "\n", "\n "), lacking}

	pod := testkit.StartPod(t, nil)
	for name, s := range samples {
		pem := file(t, "site.pem", s.text)
		_, config := frontHAProxy(t, "crt "+pem)
		theirs := exec.Command(testkit.HAProxy(t), "-c", "-f", file(t, "haproxy.cfg", config)).Run() == nil
		for _, args := range [][]string{
			{"--default-certificate-path", pem, "--route", "shop.apps.test=" + pod.Addr.String()},
			{"--config", file(t, "router.yaml", fmt.Sprintf(withCertificate, pem, pod.Addr))},
		} {
			t.Run(name+args[0], func(t *testing.T) {
				router := testkit.LaunchRouter(t, args...)
				router.Await(func() error {
					if router.Exited() {
						return nil
					}
					return router.Probe("/healthz/ready")
				})
				j.judge(t, name, s.differs, !router.Exited() && servesClient(t, router.HTTPS, ""), theirs)
			})
		}
	}
}
