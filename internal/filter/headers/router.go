package headers

import (
	"slices"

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
			filter.DropLookAlikes(&f.Request.Fields, h.Name)
			f.Request.Fields.Set(h.Name, h.Value)
		}
	}
	return filter.Outcome{}
}

var clientCertHeaders = []string{
	"x-ssl", "x-ssl-issuer", "x-ssl-client-cn", "x-ssl-client-der", "x-ssl-client-dn", "x-ssl-client-notafter", "x-ssl-client-notbefore",
	"x-ssl-client-sha1", "x-ssl-client-serial", "x-ssl-client-subject", "x-ssl-client-verify", "x-ssl-client-version",
}

func isClientCertHeader(name string) bool {
	return len(name) >= len("x-ssl") && name[2:5] == "ssl" &&
		slices.ContainsFunc(clientCertHeaders, func(ours string) bool { return filter.LooksLike(name, ours) })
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
	filter.DropLookAlikes(&f.Request.Fields, u.Name)
	f.Request.Fields.Add(u.Name, f.UniqueID)
	return filter.Outcome{}
}
