package nginx

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/api/ingress/step"
	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/cors"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

const maxAliases = 100

func (p *parser) readHosts() {
	p.Aliases = take(p, "server-alias", nil, func(text string) ([]string, error) {
		if aliases := filter.SplitWords(strings.ToLower(text)); len(aliases) <= maxAliases {
			return aliases, nil
		}
		return nil, fmt.Errorf("it may have %d names", maxAliases)
	})
	p.RedirectWWW, p.Passthrough = p.flag("from-to-www-redirect", false), p.flag("ssl-passthrough", false)
	if p.Passthrough {
		p.warn(verdict.Quirk, "ssl-passthrough", "relays the whole host, whatever the paths, as ingress-nginx does with --enable-ssl-passthrough")
	}
}

var localPath = regexp.MustCompile(`^/([^/\\\s$][^\s$]*)?$`)

func (p *parser) readRedirects() {
	p.SSLRedirect, p.ForceSSLRedirect = p.flag("ssl-redirect", true), p.flag("force-ssl-redirect", false)
	p.KeepSlash = p.flag("preserve-trailing-slash", false)
	if root := p.matching("app-root", "", localPath, "a path"); root != "" && root != "/" {
		p.AppRoot = step.Template{"", "scheme", "://", "http_host", root}
	}
	// The first wins where there are both.
	for i, name := range []string{"temporal-redirect", "permanent-redirect"} {
		if to := p.template(name); to != nil {
			status := p.number(name+"-code", 302-i, 300, 308)
			if !step.IsRedirect(status) {
				status = 302 - i
			}
			p.Answers = append(p.Answers, &step.Return{Status: status, Text: to})
		}
	}
}

func (p *parser) readRewrite() {
	p.UseRegex, p.RewriteText = p.flag("use-regex", false), p.text("rewrite-target")
	if p.RewriteText == "" {
		return
	}
	target, err := step.ParseTarget(p.RewriteText)
	if p.Rewrite = &target; err != nil {
		// Without it, clients would reach paths of the pod that were out of reach.
		p.close(UnsupportedAnnotation, "rewrite-target", "%v", err)
	} else if target.Redirect {
		p.warn(verdict.Quirk, "rewrite-target", "is a URL, so clients are redirected with 302")
	} else if len(target.Path) == 1 {
		p.warn(verdict.Quirk, "rewrite-target", "replaces the whole path, and has no $1: every request goes to %.80s", p.RewriteText)
	}
}

func (p *parser) readEdits() {
	var set []step.Header
	if host := p.template("upstream-vhost"); host != nil {
		set = append(set, step.Header{Name: "host", Value: host})
	}
	if p.Rewrite != nil {
		if prefix := p.template("x-forwarded-prefix"); prefix != nil {
			set = append(set, step.Header{Name: "x-forwarded-prefix", Value: prefix})
		}
	}
	if set != nil {
		p.Edits = append(p.Edits, &step.RequestHeaders{Headers: set})
	}
	p.Headers = p.reference("custom-headers", false).Name

	for _, attribute := range []string{"domain", "path"} {
		p.replace(take(p, "proxy-cookie-"+attribute, nil, func(text string) (*step.Replace, error) { return parseReplace(attribute, text) }))
	}
	if to := p.text("proxy-redirect-to"); to != "" && to != "off" {
		p.replace(take(p, "proxy-redirect-from", nil, func(from string) (*step.Replace, error) { return parseReplace("", from+" "+to) }))
	} else if from := p.left["proxy-redirect-from"]; from == "off" || from == "default" {
		p.text("proxy-redirect-from")
	}
}

func (p *parser) replace(r *step.Replace) {
	if r != nil {
		p.Edits = append(p.Edits, r)
	}
}

func parseReplace(attribute, text string) (r *step.Replace, err error) {
	switch words := strings.Fields(text); {
	case words[0] == "off" || words[0] == "default":
		return nil, nil
	case len(words) != 2 || strings.ContainsAny(words[0], "~$"):
		return nil, errors.New("expected a plain text, and what replaces it")
	default:
		r = &step.Replace{Attribute: attribute, From: words[0]}
		r.To, err = step.ParseTemplate(words[1], false)
		return r, err
	}
}

// CustomHeaders returns the filter for the data of the ConfigMap in [Options.Headers].
func CustomHeaders(data map[string][]byte) (table.Filter, error) {
	var set step.ResponseHeaders
	for _, key := range slices.Sorted(maps.Keys(data)) {
		name, err := headerName(key)
		if err != nil {
			return nil, err
		}
		set.Headers = append(set.Headers, step.Header{Name: name, Value: step.Template{string(data[key])}})
	}
	return &set, nil
}

// headerName also keeps out the header that frames a body.
func headerName(text string) (string, error) {
	if message.EqualFold(text, "content-length") {
		return "", errors.New("the length of a body cannot be set")
	}
	return filter.HeaderName(text)
}

var origin = regexp.MustCompile(`^(\*|null|[a-z][a-z0-9+.-]*://(\*\.)?[a-z0-9_.-]+(:\d+)?)$`)

func (p *parser) readCORS() {
	if !p.flag("enable-cors", false) {
		return
	}
	tokens := func(name, preset string) []string {
		return take(p, name, filter.SplitWords(preset), func(text string) ([]string, error) {
			if slices.ContainsFunc(filter.SplitWords(text), func(t string) bool { return !message.IsToken(t) }) {
				return nil, errors.New("expected names with commas between them")
			}
			return filter.SplitWords(text), nil
		})
	}
	policy := &cors.Policy{
		OneLabel: true, Literal: true, AllOptions: true, Credentials: p.flag("cors-allow-credentials", true),
		Methods: tokens("cors-allow-methods", "GET, PUT, POST, DELETE, PATCH, OPTIONS"), Expose: tokens("cors-expose-headers", ""),
		Headers: tokens("cors-allow-headers", "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization"),
		MaxAge:  time.Duration(p.number("cors-max-age", 1728000, 0, 1<<30)) * time.Second,
	}
	for _, text := range filter.SplitWords(strings.ToLower(cmp.Or(p.text("cors-allow-origin"), "*"))) {
		if origin.MatchString(text) {
			policy.Origins = append(policy.Origins, text)
		} else {
			p.warn(verdict.BadValue, "cors-allow-origin", "has %.80q, which is not an origin such as https://app.example.com", text)
		}
	}
	p.warn(verdict.Quirk, "enable-cors", "answers every OPTIONS request with 204, before any login")
	p.Answers = slices.Insert(p.Answers, 0, table.Filter(policy))
}
