package annotations

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter/everyday"
	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/verdict"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// maxStrangers bounds the warnings that one route's unknown names can cause.
const maxStrangers = 32

func (p *parser) warn(kind verdict.Kind, field, format string, args ...any) {
	p.Warnings = append(p.Warnings, verdict.Warning{Kind: kind, Field: field, Message: fmt.Sprintf(format, args...)})
}

// warnIfSet warns of those annotations that the route has in vain, unless
// they have a warning already for being on the wrong kind of route.
func (p *parser) warnIfSet(circumstance string, names ...string) {
	for _, name := range names {
		if p.given[name] != "" && byName[name].kinds.has(p.Termination) {
			p.warn(verdict.NoEffect, name, "has no effect %s", circumstance)
		}
	}
}

// quote makes a tenant's text safe and short enough for a message.
func quote(s string) string {
	const limit = 80
	if len(s) > limit {
		return strconv.Quote(strings.ToValidUTF8(s[:limit], "")) + "..."
	}
	return strconv.Quote(s)
}

// equivalents maps the annotations of other controllers to what does their job here.
var equivalents = map[string]map[string]string{
	"nginx.ingress.kubernetes.io/": {
		"affinity":                "the sticky cookie, which is on by default",
		"allowlist-source-range":  ipAllowlist,
		"auth-secret":             ownPrefix + "basic-auth",
		"auth-url":                ownPrefix + "forward-auth",
		"enable-cors":             ownPrefix + "cors",
		"proxy-body-size":         ownPrefix + "body-limit",
		"backend-protocol":        "spec.tls.termination: reencrypt, or appProtocol: h2c on the Service's port",
		"canary":                  "spec.alternateBackends",
		"canary-weight":           "spec.alternateBackends",
		"custom-headers":          "spec.httpHeaders",
		"force-ssl-redirect":      redirect,
		"limit-connections":       rateConcurrent,
		"limit-rpm":               rateHTTP,
		"limit-rps":               rateHTTP,
		"load-balance":            balance,
		"proxy-read-timeout":      timeout,
		"proxy-send-timeout":      timeout,
		"rewrite-target":          rewriteTarget,
		"session-cookie-name":     cookieName,
		"session-cookie-samesite": cookieSameSite,
		"ssl-passthrough":         "spec.tls.termination: passthrough",
		"ssl-redirect":            redirect,
		"upstream-hash-by":        balance + ": source",
		"upstream-vhost":          "a spec.httpHeaders action that sets Host",
		"whitelist-source-range":  ipAllowlist,
	},
	"ingress.bluemix.net/": {
		"global-rate-limit":       rateLimit,
		"hsts":                    hstsHeader,
		"proxy-add-headers":       "spec.httpHeaders",
		"proxy-read-timeout":      timeout,
		"redirect-to-https":       redirect,
		"response-add-headers":    "spec.httpHeaders",
		"response-remove-headers": "spec.httpHeaders",
		"rewrite-path":            rewriteTarget,
		"service-rate-limit":      rateLimit,
		"ssl-services":            "spec.tls.termination: reencrypt",
		"sticky-cookie-services":  "the sticky cookie, which is on by default",
	},
}

const redirect = "spec.tls.insecureEdgeTerminationPolicy: Redirect"

var (
	prefixes = []string{haproxyPrefix, routerPrefix, ownPrefix}
	// shortNames are the annotations' names without their prefixes, in the
	// table's order, and fullNames leads back from them.
	shortNames, fullNames = func() (short []string, full map[string]string) {
		full = map[string]string{}
		add := func(annotation string) {
			_, name := splitName(annotation)
			short, full[name] = append(short, name), annotation
		}
		for _, a := range rows {
			add(a.name)
		}
		for _, kind := range everyday.Kinds {
			add(kind.Annotation)
		}
		return short, full
	}()
)

func splitName(name string) (prefix, short string) {
	i := strings.LastIndexByte(name, '/') + 1
	return name[:i], name[i:]
}

// warnOfStranger looks at an annotation that is not in the table. Most belong
// to other software and are none of the router's business.
func (p *parser) warnOfStranger(name string) {
	// No API server takes a name with a blank or a control character, but a file might.
	if len(p.Warnings) >= maxStrangers || !message.IsTarget(name) {
		return
	}
	prefix, short := splitName(name)
	if known, foreign := equivalents[prefix]; foreign {
		if equivalent, ok := known[short]; ok {
			p.warn(verdict.Foreign, name, "is for another ingress controller, and is not supported; use %s", equivalent)
		} else {
			p.warn(verdict.Foreign, name, "is for another ingress controller, and is not supported")
		}
		return
	}

	closest, resembles := nearmiss.Closest(prefix, prefixes)
	if !resembles && !strings.HasPrefix(prefix, "haproxy.openshift.") && !strings.HasPrefix(prefix, "haproxy.router.") {
		return
	}
	if meant, ok := nearmiss.Closest(short, shortNames); ok {
		p.warn(verdict.Unknown, name, "is not a known annotation; did you mean %q?", fullNames[meant])
	} else if prefix == closest {
		p.warn(verdict.Unknown, name, "is not a known annotation")
	}
}
