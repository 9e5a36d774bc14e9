package proxy

import (
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// setForwarded tells the pod about the client. X-Forwarded-For is mostly left to
// addForwardedFor.
func (x *exchange) setForwarded(mode table.Forwarded) {
	if mode == table.ForwardedNever {
		return
	}
	c, req := x.client, x.Request
	if mode == table.ForwardedReplace {
		req.Fields.DeleteFunc(isForwardedField)
		req.Fields.Add("x-forwarded-for", c.ip)
	}
	add := func(name, value string) {
		if mode != table.ForwardedIfNone || !req.Fields.Has(name) {
			req.Fields.Add(name, value)
		}
	}
	proto := "http"
	if c.Secure {
		proto = "https"
	}
	add("x-forwarded-host", req.Host)
	add("x-forwarded-port", c.port)
	add("x-forwarded-proto", proto)
	if c.alpnH2 {
		add("x-forwarded-proto-version", "h2")
	}
	if mode == table.ForwardedIfNone {
		proto = lastElement(req.Fields, "x-forwarded-proto")
	}
	if c.Client.Addr().Is6() {
		add("forwarded", x.join(`for="[`, c.ip, `]";host=`, req.Host, ";proto=", proto))
	} else {
		add("forwarded", x.join("for=", c.ip, ";host=", req.Host, ";proto=", proto))
	}
}

// addForwardedFor comes after the route's header actions, which therefore
// cannot hide the client's address.
func (x *exchange) addForwardedFor(mode table.Forwarded) {
	fields := &x.Request.Fields
	if mode == table.ForwardedAppend || mode == table.ForwardedIfNone && !fields.Has("x-forwarded-for") {
		fields.Add("x-forwarded-for", x.client.ip)
	}
}

func isForwardedField(f message.Field) bool {
	switch f.Name {
	case "x-forwarded-for", "x-forwarded-host", "x-forwarded-port", "x-forwarded-proto",
		"x-forwarded-proto-version", "forwarded":
		return true
	}
	return false
}
