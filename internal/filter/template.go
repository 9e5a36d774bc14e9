package filter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// variables are those of nginx, in which most people know them.
var variables = map[string]func(*Flow) string{
	"$":                   func(*Flow) string { return "$" },
	"scheme":              (*Flow).Scheme,
	"host":                func(f *Flow) string { return strings.TrimSuffix(message.WithoutPort(f.Request.Host), ".") },
	"http_host":           func(f *Flow) string { return f.Request.Host },
	"server_port":         func(f *Flow) string { return f.Port },
	"request_method":      func(f *Flow) string { return f.Request.Method },
	"request_uri":         func(f *Flow) string { return f.Target },
	"escaped_request_uri": func(f *Flow) string { return url.QueryEscape(f.Target) },
	"remote_addr":         func(f *Flow) string { return f.ClientAddr().Addr().String() },
}

// Expand fills in the variables of a template, such as $host or ${host}.
func (f *Flow) Expand(template string) string {
	if !strings.Contains(template, "$") {
		return template
	}
	return os.Expand(template, func(name string) string {
		if value := variables[name]; value != nil {
			return value(f)
		}
		return ""
	})
}

// CheckTemplate refuses a variable that there is not.
func CheckTemplate(template string) (err error) {
	os.Expand(template, func(name string) string {
		if variables[name] == nil {
			err = fmt.Errorf("there is no variable $%.40s; use one of $%s", name, strings.Join(slices.Sorted(maps.Keys(variables)), ", $"))
		}
		return ""
	})
	return err
}

// CheckURL checks an http or https URL that may hold variables.
func CheckURL(template string) error {
	err := CheckTemplate(template)
	sample := os.Expand(template, func(name string) string {
		return cmp.Or(map[string]string{"scheme": "https", "request_uri": "/", "server_port": "1"}[name], "x")
	})
	u, bad := url.Parse(sample)
	if err == nil && (bad != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || !message.IsTarget(sample)) {
		err = errors.New("expected an http:// or https:// URL without a password")
	}
	return err
}
