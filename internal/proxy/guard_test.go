package proxy

import (
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/api/route/annotations"
	"github.com/zonerouter/zonerouter/internal/filter/allowlist"
	"github.com/zonerouter/zonerouter/internal/table"
)

func closed(r *shape) { r.Policy.Allowlist = &allowlist.List{Status: 403} }

func TestNoSpellingGetsRoundAGuard(t *testing.T) {
	r := start(t, Config{},
		to(nowhere, at("open", "a.test", "")),
		to(nowhere, at("admin", "a.test", "/admin"), closed),
		to(nowhere, at("public", "a.test", "/admin/Pub%20lic")),
		to(nowhere, at("cased", "a.test", "/Caf%C3%A9/"), closed),
		to(nowhere, at("secure", "a.test", "/secure"), closed, kind(table.Edge, annotations.InsecureNone)),
		to(nowhere, at("foreign", "a.test", "/SHOP"), closed, func(r *shape) { r.ID.Namespace = "other" }),
		to(nowhere, at("all", "b.test", ""), closed), to(nowhere, at("assets", "b.test", "/assets")),
		to(nowhere, at("wild", "any.w.test", "/admin"), closed, wildcard), to(nowhere, at("exact", "x.w.test", "/x")),
		to(nowhere, at("shadow", "y.w.test", "")), to(nowhere, at("apart", "c.test", "")),
	)
	long := "/" + strings.Repeat(`%2e%2f\;//./a./`, 1000)
	for status, requests := range map[int][]string{
		403: {
			"a.test/%61dmin", "a.test//admin", "a.test/x/../admin", "a.test/./admin", "a.test/admin%2fx", "a.test/%2561dmin",
			"a.test/ADMIN", `a.test/x\..\admin`, "a.test/x/..;/admin", "a.test/admin;a=b", "a.test/admin.", "a.test/admin%20",
			"a.test/x/%2e%2e/admin", "a.test/x//../../admin", "a.test//host/admin", "a.test/admin%00.png", "a.test/a%2fb/../admin",
			"a.test/admin/Pub%20lic/../x", "a.test/%61dmin/pub%20lic", "a.test/caf%c3%a9", "a.test/secure",
			"b.test/assets/../x", "b.test/assets/..%2fx", "x.w.test/x/../admin",
		},
		0: {
			"a.test/", "a.test/%61", "a.test/x/../y", "a.test/x/admin", "a.test/administer", "a.test/admin/Pub%20lic/%41", "a.test/shop",
			"b.test/assets/a%20b//C", "y.w.test/%61dmin", "c.test/%61dmin", "c.test" + long,
		},
		400: {"a.test" + long},
	} {
		for _, request := range requests {
			host, target, _ := strings.Cut(request, "/")
			if trace, req := r.trace(false, host, "/"+target); trace.Status != status || req.Target != "/"+target {
				t.Errorf("%.60s: got %d as %.60s, want %d", request, trace.Status, req.Target, status)
			}
		}
	}

	var gone []testRoute
	for _, route := range r.Routes() {
		gone = append(gone, testRoute{ID: route.ID})
	}
	if r.apply(gone...); len(r.routes.own.guarded)+len(r.routes.own.indexes.Load()[byAlias].Entries("a.test")) > 0 {
		t.Error("guards are left behind")
	}
}
