package headers

import (
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Untrusted removes the headers that a pod would believe and a client must not
// set: Proxy, which CGI turns into HTTP_PROXY, and those about client
// certificates. It then adds those of the client's own certificate.
type Untrusted struct{ KeepClientCert bool }

// Describe implements a filter.
func (*Untrusted) Describe() (name, text string) { return "", "" }

// Phase implements a filter.
func (*Untrusted) Phase() filter.Phase { return filter.Clean }

// Request implements [filter.Request].
func (u *Untrusted) Request(f *filter.Flow) filter.Outcome {
	f.Request.Fields.DeleteFunc(func(line message.Field) bool {
		return line.Name == "proxy" || !u.KeepClientCert && isClientCertHeader(line.Name)
	})
	if f.Identity != nil {
		for _, h := range f.Identity.Headers {
			f.Request.Fields.Set(h.Name, h.Value)
		}
	}
	return filter.Outcome{}
}

// isClientCertHeader takes an underscore for a hyphen, as CGI and its heirs do.
func isClientCertHeader(name string) bool {
	if !strings.HasPrefix(name, "x-ssl") && !strings.HasPrefix(name, "x_ssl") {
		return false
	}
	switch strings.ReplaceAll(name[len("x-ssl"):], "_", "-") {
	case "", "-issuer", "-client-cn", "-client-der", "-client-dn", "-client-notafter", "-client-notbefore",
		"-client-sha1", "-client-serial", "-client-subject", "-client-verify", "-client-version":
		return true
	}
	return false
}

// UniqueID adds a header whose value Append writes.
type UniqueID struct {
	Name   string
	Append func(dst []byte, r *record.Record) []byte
}

// Describe implements a filter.
func (u *UniqueID) Describe() (name, text string) { return "unique ID", u.Name }

// Phase implements a filter.
func (*UniqueID) Phase() filter.Phase { return filter.Stamp }

// Request implements [filter.Request].
func (u *UniqueID) Request(f *filter.Flow) filter.Outcome {
	start := len(f.Text)
	f.Text = u.Append(f.Text, &f.Record)
	f.UniqueID = f.FieldValue(f.Since(start))
	f.Request.Fields.Add(u.Name, f.UniqueID)
	return filter.Outcome{}
}
