package proxy

import (
	"strings"

	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// maxSureScratch is how much an exchange may build before its head is measured.
const maxSureScratch = 512

// editRequest turns the client's head into the pod's, in the stock router's order.
func (x *exchange) editRequest() record.Cause {
	req, config, policy := x.Request, &x.server.config, &x.route.Policy
	x.gzip = len(config.CompressTypes) > 0 && acceptsGzip(req)

	x.dropUntrusted()
	if identity := x.client.identity; identity != nil {
		for _, h := range identity.Headers {
			req.Fields.Set(h.Name, h.Value)
		}
	}
	if !x.applyActions(config.RequestActions, &req.Head, &req.Host) {
		return record.CauseHeadOverflow
	}
	x.setForwarded(policy.Forwarded)
	if policy.Rewrite != nil {
		x.rewritePath(policy.Rewrite)
	}
	if !x.applyActions(policy.RequestActions, &req.Head, &req.Host) {
		return record.CauseHeadOverflow
	}
	if policy.Cookie != nil {
		x.takeStickyCookie(policy.Cookie.Name)
	}
	if config.UniqueID != nil {
		start := len(x.text)
		x.text = config.UniqueID(x.text, &x.Record)
		x.UniqueID = x.fieldValue(x.since(start))
		req.Fields.Add(config.UniqueIDHeader, x.UniqueID)
	}
	x.addForwardedFor(policy.Forwarded)
	if policy.AdjustCase {
		req.Spellings = x.server.spellings
	}
	// Only what is built in scratch can make a head grow by much.
	if len(x.text) > maxSureScratch && len(req.Target)+len(req.Host)+size(req.Fields) > config.BufferSize {
		return record.CauseHeadOverflow
	}
	return record.CauseNone
}

// dropUntrusted removes the headers that a pod would believe and a client must
// not set: Proxy, which CGI turns into HTTP_PROXY, and those about client certificates.
func (x *exchange) dropUntrusted() {
	filter := !x.server.config.KeepClientCertHeaders
	x.Request.Fields.DeleteFunc(func(f message.Field) bool {
		return f.Name == "proxy" || filter && isClientCertHeader(f.Name)
	})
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

// rewritePath replaces the part of the path that the route matched.
func (x *exchange) rewritePath(rewrite *table.Rewrite) {
	req := x.Request
	path := req.Path()
	if path == "*" {
		return
	}
	rest := strings.TrimPrefix(path, x.route.Path)
	if rewrite.TrimSlash {
		rest = strings.TrimPrefix(rest, "/")
	}
	start := len(x.text)
	for i, part := range rewrite.Parts {
		if i > 0 {
			x.join(rest)
		}
		x.join(part)
	}
	x.join(req.Target[len(path):])
	req.Target = x.since(start)
}

// editResponse turns the pod's final head into the client's.
func (x *exchange) editResponse(resp *message.Response) (fits bool) {
	policy := &x.route.Policy
	if policy.HSTS != "" {
		resp.Fields.Set("strict-transport-security", policy.HSTS)
	}
	if !x.applyActions(policy.ResponseActions, &resp.Head, nil) ||
		!x.applyActions(x.server.config.ResponseActions, &resp.Head, nil) {
		return false
	}
	if policy.Cookie != nil {
		x.setStickyCookie(policy.Cookie, resp)
	}
	resp.Spellings = x.server.spellings
	return true
}
