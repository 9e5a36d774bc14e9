package nginx

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/api/ingress/step"
	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/allowlist"
	"github.com/zonerouter/zonerouter/internal/filter/basicauth"
	"github.com/zonerouter/zonerouter/internal/filter/bodylimit"
	"github.com/zonerouter/zonerouter/internal/filter/connlimit"
	"github.com/zonerouter/zonerouter/internal/filter/forwardauth"
	"github.com/zonerouter/zonerouter/internal/filter/ratelimit"
	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

func parseRanges(text string) ([]netip.Prefix, error) {
	list, skipped := grammar.Allowlist(text)
	if len(skipped) > 0 {
		return nil, fmt.Errorf("%.60q is not an address or a range", skipped[0])
	} else if list == nil || len(list.Prefixes) == 0 {
		return nil, errors.New("it has no address")
	}
	return list.Prefixes, nil
}

// ranges takes a list that has two names, of which the first counts.
func (p *parser) ranges(name, oldName string) []netip.Prefix {
	list, old := take(p, name, nil, parseRanges), take(p, oldName, nil, parseRanges)
	if list == nil {
		return old
	}
	return list
}

func (p *parser) readAccess() {
	var denied step.Access
	for _, prefix := range take(p, "denylist-source-range", nil, parseRanges) {
		denied.Entries = append(denied.Entries, step.Entry{Prefix: prefix})
	}
	if denied.Entries != nil {
		p.Admit = append(p.Admit, &denied)
	}
	if allowed := p.ranges("allowlist-source-range", "whitelist-source-range"); allowed != nil {
		p.Admit = append(p.Admit, &allowlist.List{Prefixes: allowed, Status: 403})
	}
}

// readSatisfy turns the allowlist into the clients that need no login.
func (p *parser) readSatisfy() {
	if p.choice("satisfy", "all", "any") == "all" || p.Basic == nil && p.Forward == nil {
		return
	}
	if p.Basic != nil && p.Forward != nil {
		p.warn(verdict.Differs, "satisfy", "does not choose between two logins: a client needs both")
	}
	p.Admit = slices.DeleteFunc(p.Admit, func(f table.Filter) bool {
		list, is := f.(*allowlist.List)
		if is {
			p.Trusted = &step.Unless{Clients: list.Prefixes}
		}
		return is
	})
}

func (p *parser) readLimits() {
	const most = 1 << 24
	p.MaxBody = bodylimit.Limit(take(p, "proxy-body-size", 1<<20, bodylimit.Parse))
	spared, times := p.ranges("limit-allowlist", "limit-whitelist"), cmp.Or(p.number("limit-burst-multiplier", 5, 0, 100), 5)
	for i, name := range []string{"limit-rps", "limit-rpm"} {
		if rate := p.number(name, 0, 0, most); rate > 0 {
			per := [...]time.Duration{time.Second, time.Minute}[i]
			p.Admit = append(p.Admit, &ratelimit.Limit{Rate: rate, Per: per, Burst: rate*times + 1, Status: 503, Except: spared})
			p.warn(verdict.Quirk, name, "lets a client send %d requests at once, and then answers 503", rate*times+1)
		}
	}
	if n := p.number("limit-connections", 0, 0, most); n > 0 {
		var limit table.Filter = &connlimit.Limits{Concurrent: connlimit.Limit{Set: true, N: n + 1}, Status: 503}
		if spared != nil {
			limit = &step.Unless{Clients: spared, Filter: limit}
		}
		p.Admit = append(p.Admit, limit)
	}
}

// BasicAuth is a login that still lacks its users.
type BasicAuth struct {
	Secret, Realm string
	// ByKey means that each key of the Secret is a user.
	ByKey bool
}

func (p *parser) readBasic() {
	switch p.choice("auth-type", "", "basic", "digest") {
	case "digest":
		p.close(UnsupportedAnnotation, "auth-type", "digest is not supported; use basic, over TLS")
	case "basic":
		p.Basic = &BasicAuth{p.reference("auth-secret", false).Name, p.text("auth-realm"), p.choice("auth-secret-type", "auth-file", "auth-map") == "auth-map"}
		if p.Basic.Secret == "" {
			p.close(BrokenGuard, "auth-type", "it needs auth-secret")
		}
	default:
		if p.text("auth-secret") != "" {
			p.close(BrokenGuard, "auth-secret", "it needs auth-type: basic")
		}
	}
}

// Login returns the filter, given the Secret's data.
func (b *BasicAuth) Login(data map[string][]byte) (table.Filter, error) {
	text, found := data["auth"]
	if b.ByKey {
		text = nil
		for _, user := range slices.Sorted(maps.Keys(data)) {
			text = fmt.Appendf(text, "%s:%s\n", user, data[user])
		}
	} else if !found {
		return nil, errors.New("it has no key named auth")
	}
	users, err := basicauth.ParseUsers(string(text))
	return &basicauth.Login{Realm: cmp.Or(b.Realm, "Restricted"), Users: users}, err
}

// ForwardAuth is a check that may lack the headers of a ConfigMap.
type ForwardAuth struct {
	forwardauth.Check
	Headers string
	// ByHost means that the request's host chooses the server.
	ByHost bool
}

var (
	method    = regexp.MustCompile(`^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)$`)
	word      = regexp.MustCompile(`^[\w.-]{1,100}$`)
	authority = regexp.MustCompile(`^[^/]*//[^/?]*`)
	// synonyms leads from the variables of ingress-nginx to those of a check.
	synonyms = strings.NewReplacer("$best_http_host", "$http_host", "$pass_access_scheme", "$scheme", "$server_name", "$host")
)

func parseURL(text string) (string, error) {
	text = synonyms.Replace(text)
	return text, filter.CheckURL(text)
}

func (p *parser) readForward() {
	address := take(p, "auth-url", "", parseURL)
	if address == "" {
		return
	}
	p.text("enable-global-auth") // Any auth-url meets it.
	f := &ForwardAuth{Headers: p.reference("auth-proxy-set-headers", false).Name}
	// The Host header may have a port, with which a client would choose the server.
	server := strings.NewReplacer("$http_host", "$host", "${http_host}", "${host}").Replace(authority.FindString(address))
	f.URL, f.Timeout, f.FailStatus = server+address[len(authority.FindString(address)):], time.Minute, 500
	_, host, _ := strings.Cut(server, "//")
	f.ByHost = strings.Contains(host, "$host") || strings.Contains(host, "${host}")
	f.Method, f.ReturnParameter = p.matching("auth-method", "", method, "a method"), p.matching("auth-signin-redirect-param", "", word, "a name")
	f.SignIn = take(p, "auth-signin", "", func(text string) (string, error) {
		if strings.HasPrefix(text, "/") {
			text = "$scheme://$http_host" + text
		}
		return parseURL(text)
	})
	f.Copy = take(p, "auth-response-headers", nil, func(text string) ([]string, error) { return filter.HeaderNames(filter.SplitWords(text)) })
	f.Set.Add("x-sent-from", "nginx-ingress-controller")
	if to := take(p, "auth-request-redirect", "", checkValue); to != "" {
		f.Set.Add("x-auth-request-redirect", to)
	}
	p.readAuthSnippet(f)
	if durations := p.text("auth-cache-duration"); p.text("auth-cache-key") != "" {
		f.CacheFor = cacheTime(cmp.Or(durations, "5m"))
		p.warn(verdict.Differs, "auth-cache-key", "is not the key: an admission holds only for requests with the same URL and headers")
	}
	if strings.HasPrefix(address, "https:") {
		p.warn(verdict.Differs, "auth-url", "needs a certificate that the router's system trusts; ingress-nginx takes any")
	}
	if f.ByHost {
		p.warn(verdict.Differs, "auth-url", "works only if $host leads to a load balancer or a Service: the router does not dial its own ports")
	}
	p.Forward = f
}

// checkValue checks the value of a header for the auth server.
func checkValue(text string) (string, error) {
	text = synonyms.Replace(text)
	if !message.IsFieldValue(text) {
		return "", errors.New("it holds a control character")
	}
	return text, filter.CheckTemplate(text)
}

// WithHeaders returns the check with the headers of a ConfigMap.
func (f *ForwardAuth) WithHeaders(data map[string][]byte) (*forwardauth.Check, error) {
	check := f.Check
	check.Set = slices.Clip(check.Set)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		name, err := filter.HeaderName(key)
		value, bad := checkValue(strings.TrimSpace(string(data[key])))
		if err = cmp.Or(err, bad); err != nil {
			return nil, err
		}
		check.Set.Add(name, value)
	}
	return &check, nil
}

// cacheTime returns how long "200 202 10m, 401 5m" keeps a 200, at most an hour.
func cacheTime(text string) time.Duration {
	for entry := range strings.SplitSeq(text, ",") {
		if words := strings.Fields(entry); len(words) == 1 || slices.Contains(words, "200") {
			d, _ := time.ParseDuration(words[len(words)-1]) // Without one, nothing is kept.
			return min(d, time.Hour)
		}
	}
	return 0
}

// ClientAuth is a check of client certificates that still lacks its CA.
type ClientAuth struct {
	step.ClientCertificate
	Secret Reference
}

func (p *parser) readClient() {
	mode, secret := p.choice("auth-tls-verify-client", "", "on", "off", "optional", "optional_no_ca"), p.reference("auth-tls-secret", true)
	if secret.Name == "" && mode != "" && mode != "off" {
		p.close(BrokenGuard, "auth-tls-verify-client", "it needs auth-tls-secret")
	}
	if secret.Name == "" || mode == "off" {
		return
	}
	p.Client = &ClientAuth{Secret: secret, ClientCertificate: step.ClientCertificate{
		Optional: strings.HasPrefix(mode, "optional"), AnyIssuer: mode == "optional_no_ca",
		Depth: p.number("auth-tls-verify-depth", 1, 0, 100), Subject: p.pattern("auth-tls-match-cn"),
		ErrorPage: p.template("auth-tls-error-page"), Pass: p.flag("auth-tls-pass-certificate-to-upstream", false),
	}}
	p.warn(verdict.Quirk, "auth-tls-secret", "holds for every Ingress of its hosts")
}

// Authority reads the CAs of a Secret.
func Authority(data map[string][]byte) (*table.Authority, error) {
	authority, err := compile.Authority("ca.crt", string(data["ca.crt"]), false)
	if err == nil && authority == nil {
		err = errors.New("it has no key named ca.crt")
	}
	return authority, err
}

// Check returns the filter, given the Secret's data.
func (c *ClientAuth) Check(data map[string][]byte) (check step.ClientCertificate, err error) {
	check = c.ClientCertificate
	if check.CA, err = Authority(data); err != nil || len(data["ca.crl"]) == 0 {
		return check, err
	}
	check.Revoked = map[string]bool{}
	for block, rest := pem.Decode(data["ca.crl"]); ; block, rest = pem.Decode(rest) {
		if block == nil {
			return check, errors.New("ca.crl is not in PEM")
		}
		list, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			return check, fmt.Errorf("ca.crl: %w", err)
		}
		for _, entry := range list.RevokedCertificateEntries {
			check.Revoked[step.RevocationKey(list.RawIssuer, entry.SerialNumber.String())] = true
		}
		if !strings.Contains(string(rest), "-----BEGIN") {
			return check, nil
		}
	}
}
