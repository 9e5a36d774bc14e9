package nginx

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/retry"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

var (
	dnsName    = regexp.MustCompile(`^\.?[A-Za-z0-9]([A-Za-z0-9.-]{0,252})$`)
	mirrorURL  = regexp.MustCompile(`^http://([a-z0-9-]+)\.([a-z0-9-]+)(?:\.svc(?:\.cluster\.local)?)?(?::(\d{1,5}))?/?\$request_uri$`)
	cookiePath = regexp.MustCompile(`^/[!-:<-~]*$`)
)

func (p *parser) seconds(name string, preset time.Duration) time.Duration {
	return take(p, name, preset, func(text string) (time.Duration, error) {
		n, err := strconv.ParseUint(text, 10, 31)
		if err != nil || n == 0 {
			return 0, errors.New("expected seconds, without a unit")
		}
		return time.Duration(n) * time.Second, nil
	})
}

func (p *parser) readBackend() {
	switch p.choice("backend-protocol", "HTTP", "HTTPS", "GRPC", "GRPCS", "AUTO_HTTP", "FCGI", "AJP") {
	case "HTTPS", "GRPCS":
		p.Protocol = HTTPS
	case "GRPC":
		p.Protocol = GRPC
	case "AUTO_HTTP":
		p.Protocol = AsClient
	case "FCGI", "AJP":
		p.close(UnsupportedAnnotation, "backend-protocol", "the router speaks only HTTP to pods")
	}
	if p.Protocol == HTTPS || p.Protocol == AsClient {
		p.readPodTLS()
	}
	// The router has one limit for silence in both directions.
	p.Timeout = max(p.seconds("proxy-read-timeout", time.Minute), p.seconds("proxy-send-timeout", 0))
	p.Fallback = p.matching("default-backend", "", dnsName, "the name of a Service")

	policy := &retry.Policy{Retries: min(cmp.Or(p.number("proxy-next-upstream-tries", 3, 0, 1000), 6)-1, 5)}
	for _, condition := range filter.SplitWords(p.text("proxy-next-upstream")) {
		if status, err := strconv.Atoi(strings.TrimPrefix(condition, "http_")); err == nil && status >= 400 && status <= 599 {
			policy.Statuses = append(policy.Statuses, status)
		}
	}
	if policy.Statuses != nil && policy.Retries > 0 {
		p.Edits = append(p.Edits, policy)
	}

	if p.choice("load-balance", "round_robin", "ewma") == "ewma" {
		p.Algorithm = new(table.LeastConn)
		p.warn(verdict.Differs, "load-balance", "chooses the pod with the fewest requests in flight, and not by latency")
	}
	if key := p.text("upstream-hash-by"); key != "" {
		if p.Algorithm = new(table.Source); !slices.Contains([]string{"$remote_addr", "$binary_remote_addr"}, key) {
			p.warn(verdict.Differs, "upstream-hash-by", "hashes the client's address, and not %.60s", key)
		}
	}
	if target := p.text("mirror-target"); target != "" {
		if m := mirrorURL.FindStringSubmatch(target); m != nil && m[2] == p.namespace {
			port, _ := strconv.ParseInt(cmp.Or(m[3], "80"), 10, 32) // It has five digits at most.
			p.Mirror = &Mirror{Service: m[1], Port: int32(port)}
		} else {
			p.warn(verdict.Differs, "mirror-target", "has no effect, unless it is http://SERVICE.%s.svc:PORT$request_uri", p.namespace)
		}
	}
}

func (p *parser) readPodTLS() {
	secret, verify := p.reference("proxy-ssl-secret", true), p.choice("proxy-ssl-verify", "off", "on") == "on"
	p.PodTLS.Name = p.matching("proxy-ssl-name", "", dnsName, "a host name")
	p.PodTLS.SendSNI = p.choice("proxy-ssl-server-name", "off", "on") == "on"
	switch {
	case verify && secret.Name == "":
		p.close(BrokenGuard, "proxy-ssl-verify", "it needs proxy-ssl-secret")
	case !verify:
		p.warn(verdict.Quirk, "backend-protocol", "does not verify the pods' certificates without proxy-ssl-verify")
	}
	p.PodTLS.Secret, p.PodTLS.Verify = secret, verify
}

func (p *parser) readAffinity() {
	if p.choice("affinity", "", "cookie") == "" {
		return
	}
	c := &Cookie{Name: p.matching("session-cookie-name", "INGRESSCOOKIE", word, "a name"), Path: p.matching("session-cookie-path", "", cookiePath, "a path")}
	if domain := p.matching("session-cookie-domain", "", dnsName, "a domain"); domain != "" {
		c.Attributes += "; Domain=" + domain
	}
	// Max-Age says what Expires does, without a date for each response.
	if age := cmp.Or(p.number("session-cookie-max-age", 0, 0, 1<<30), p.number("session-cookie-expires", 0, 0, 1<<30)); age > 0 {
		c.Attributes += "; Max-Age=" + strconv.Itoa(age)
	}
	if site := p.choice("session-cookie-samesite", "", "None", "Lax", "Strict"); site != "" {
		c.Attributes += "; SameSite=" + site
	}
	if p.flag("session-cookie-secure", false) {
		c.Attributes += "; Secure"
	}
	c.Attributes += "; HttpOnly"
	p.Cookie = c
}

func (p *parser) readCanary() {
	if !p.flag("canary", false) {
		return
	}
	c := &Canary{Total: max(p.number("canary-weight-total", 100, 0, 1<<30), 100)}
	c.Weight = min(p.number("canary-weight", 0, 0, 1<<30), c.Total)
	choose := func(part table.Part, name string) {
		c.Choices = append(c.Choices,
			Choice{table.Condition{Of: part, Name: name, Value: "always"}, true}, Choice{table.Condition{Of: part, Name: name, Value: "never"}, false})
	}
	if header := strings.ReplaceAll(message.Lower(p.matching("canary-by-header", "", word, "a header's name")), "_", "-"); header != "" {
		byPattern := p.left["canary-by-header-pattern"] != ""
		value, pattern := p.text("canary-by-header-value"), p.pattern("canary-by-header-pattern")
		switch {
		case value != "":
			c.Choices = []Choice{{table.Condition{Of: table.PartHeader, Name: header, Value: value}, true}}
		case pattern != nil:
			c.Choices = []Choice{{table.Condition{Of: table.PartHeader, Name: header, Pattern: pattern}, true}}
		case !byPattern:
			choose(table.PartHeader, header)
		}
	}
	if cookie := p.matching("canary-by-cookie", "", word, "a cookie's name"); cookie != "" {
		choose(table.PartCookie, cookie)
	}
	p.Canary = c
}
