package nginx

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/nearmiss"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// Defaults are annotations, without [Prefix], for the Ingresses that lack them. They
// stand in for the ConfigMap of ingress-nginx.
type Defaults map[string]string

// ParseDefaults reads NAME=VALUE, with blanks between the entries, or one on each line.
func ParseDefaults(text string) (Defaults, error) {
	d, entries := Defaults{}, strings.Fields(text)
	if strings.Contains(text, "\n") {
		entries = strings.Split(text, "\n")
	}
	for _, entry := range entries {
		switch name, value, ok := strings.Cut(strings.TrimSpace(entry), "="); {
		case name == "" && !ok:
		case !ok:
			return nil, fmt.Errorf("%.60q is not NAME=VALUE", entry)
		case !slices.Contains(Known, name):
			return nil, fmt.Errorf("%.60q is not an annotation%s", name, nearmiss.Hint(name, Known))
		default:
			d[name] = value
		}
	}
	o := Parse("", d.Under(nil))
	if o.Closed.Reason != "" {
		return nil, errors.New(o.Closed.Message)
	}
	if i := slices.IndexFunc(o.Warnings, func(w verdict.Warning) bool { return w.Kind == verdict.BadValue }); i >= 0 {
		return nil, errors.New(o.Warnings[i].String())
	}
	return d, nil
}

// Under returns an Ingress's annotations with the defaults that apply to it.
func (d Defaults) Under(own map[string]string) map[string]string {
	if len(d) == 0 {
		return own
	}
	has := func(name string) bool { return strings.TrimSpace(own[Prefix+name]) != "" }
	all := map[string]string{}
	maps.Copy(all, own)
	global, err := strconv.ParseBool(own[Prefix+"enable-global-auth"])
	for name, value := range d {
		switch {
		case has(name):
		case isAllowlist(name) && (has("allowlist-source-range") || has("whitelist-source-range")):
		case isOfAuthURL(name) && d["auth-url"] != "" && (has("auth-url") || err == nil && !global):
		default:
			all[Prefix+name] = value
		}
	}
	return all
}

func isAllowlist(name string) bool {
	return name == "allowlist-source-range" || name == "whitelist-source-range"
}

func isOfAuthURL(name string) bool {
	return strings.HasPrefix(name, "auth-") && !slices.ContainsFunc([]string{"auth-tls", "auth-type", "auth-secret", "auth-realm"}, func(start string) bool {
		return strings.HasPrefix(name, start)
	})
}

// equivalents are the router's flags for keys of the ConfigMap.
var equivalents = map[string]string{
	"use-proxy-protocol": "--proxy-protocol", "use-forwarded-headers": "--trusted-proxies", "proxy-real-ip-cidr": "--trusted-proxies",
	"enable-real-ip": "--trusted-proxies", "ssl-protocols": "--tls-min-version", "ssl-ciphers": "--tls-ciphers",
}

// Lacks judges a key of ingress-nginx's ConfigMap. It returns what to do about it, or
// nothing if the defaults or the router have it already, and whether it may be a guard.
func (d Defaults) Lacks(key, value string) (advice string, guard bool) {
	name, squeeze := strings.TrimPrefix(key, "global-"), func(text string) string { return strings.Join(strings.Fields(text), "") }
	on, err := strconv.ParseBool(value)
	guard = isGuard(name) && (on || err != nil) && !strings.HasPrefix(key, "no-")
	switch {
	case squeeze(value) == "" || squeeze(d[name]) == squeeze(value) || slices.Contains(quiet, name) || key == "allow-snippet-annotations":
		return "", false
	case slices.Contains(Honoured, name):
		return "give " + name + " in --ingress-defaults", guard
	case equivalents[key] != "":
		return "see " + equivalents[key], false
	}
	return "the router has no setting of that name", guard
}
