package compile

import (
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

// Verdict is what the router made of one route. It is immutable.
type Verdict struct {
	ID     table.ID
	UID    string
	Origin object.Origin
	// Generation is that of the object that was judged. Routes leave it zero.
	Generation int64
	// Auxiliary marks an object that is no route, such as a Gateway.
	Auxiliary bool
	// Host is the effective host, also when the route is refused.
	Host, Path string
	// Hosts lists them all, Host first, for a kind that may have several.
	Hosts []string
	// Wildcard means that the route asks for a wildcard.
	Wildcard    bool
	Termination table.Termination
	// Direct marks a route from a flag or from the config file.
	Direct   bool
	Admitted bool
	// Secret names the Secret of an external certificate, if there is one.
	Secret string
	// Managed are the hosts whose certificates the router obtains.
	Managed []table.Subject
	// Reason and Message are empty when the route is admitted.
	Reason   verdict.Reason
	Message  string
	Warnings []verdict.Warning
	// Status is what else the route's API tells the writer of its status.
	Status any
}

// WrittenHost returns the first host as its author would write it.
func (v *Verdict) WrittenHost() string {
	switch {
	case len(v.Hosts) > 0:
		return v.Hosts[0]
	case v.Wildcard:
		return table.WildcardOver(v.Host)
	}
	return v.Host
}

// AsksFor reports whether the route is for a host, by name or by a wildcard.
func (v *Verdict) AsksFor(host string) bool {
	return v.Host == host || v.Wildcard && table.Parent(v.Host) == table.Parent(host) || slices.ContainsFunc(v.Hosts, func(own string) bool {
		return own == host || strings.HasPrefix(own, "*") && own != "*" && strings.HasSuffix(host, strings.TrimLeft(own, "*"))
	})
}

// Update reports a route's new verdict.
type Update struct {
	ID table.ID
	// Verdict is nil when the route is gone, or has left the shard.
	Verdict *Verdict
}

// logVerdict logs what is new in a verdict. Either one may be nil.
func logVerdict(log *zap.Logger, was, v *Verdict) {
	if v == nil {
		return
	}
	if was == nil {
		was = &Verdict{}
	}
	fields := func(more ...zap.Field) []zap.Field {
		fields := []zap.Field{zap.Stringer("route", v.ID)}
		if v.ID.Kind != "" {
			fields = append(fields, zap.String("kind", v.ID.Kind))
		}
		if v.Origin.File != "" {
			fields = append(fields, zap.Stringer("origin", v.Origin))
		}
		return append(fields, more...)
	}
	switch {
	case !v.Admitted && (v.Reason != was.Reason || v.Message != was.Message):
		log.Warn("route not admitted", fields(zap.String("reason", string(v.Reason)), zap.String("cause", v.Message))...)
	case v.Admitted && was.Reason != "":
		log.Info("route admitted", fields(zap.String("host", v.Host))...)
	}
	for _, w := range v.Warnings {
		switch {
		case slices.Contains(was.Warnings, w) || w.Kind == verdict.Quirk:
		case w.Kind == verdict.Awaited || w.Kind == verdict.Differs && v.ID.Kind != "":
			log.Info("route has a note", fields(zap.Stringer("note", w))...)
		case w.Kind == verdict.Differs:
			log.Info("route differs from the stock router", fields(zap.Stringer("note", w))...)
		default:
			log.Warn("route has a warning", fields(zap.Stringer("warning", w))...)
		}
	}
}

// logRenewal logs the first of a route's certificates that another has replaced.
func logRenewal(log *zap.Logger, was, is *table.Route) {
	if was == nil || is == nil || len(was.Certificates) != len(is.Certificates) {
		return
	}
	for i, c := range is.Certificates {
		if old := was.Certificates[i]; old.Certificate != nil && c.Certificate != nil && old.Host == c.Host && old.Digest != c.Digest {
			log.Info("route has a new certificate", zap.String("route", is.Namespace+"/"+is.Label()), zap.Strings("names", c.Names), zap.Time("expires", c.NotAfter))
			return
		}
	}
}
