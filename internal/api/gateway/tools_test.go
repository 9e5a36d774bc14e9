package gateway_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zonerouter/zonerouter/internal/app"
	"github.com/zonerouter/zonerouter/internal/observe/explain"
	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

// admin returns the answer of the stats port.
func (s *site) admin(target string) *routertest.Response {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return routertest.Fetch(s.t, client, "http://"+s.Admin+strings.ReplaceAll(target, "PORT", fmt.Sprint(s.port)))
}

func TestTheToolsKnowEachKind(t *testing.T) {
	log := filepath.Join(t.TempDir(), "access.log")
	s := startOn(t, testkit.FreePort(t), routertest.Settings{"--access-log", log}, front, service(t, "blue"), service(t, "green"),
		httpRoute("shop", "hostnames: [shop.test], rules: [{"+to("blue")+"}]"),
		object("GRPCRoute", "shop", "parentRefs: [{name: front}], hostnames: [rpc.test], rules: [{"+to("blue")+"}]"),
		httpRoute("beta", "hostnames: [shop.test], rules: [{matches: [{headers: [{name: X-Api-Key, value: sesame}]}], "+to("green")+"}]"),
		httpRoute("moved", "hostnames: [old.test], rules: [{filters: [{type: RequestRedirect, requestRedirect: {hostname: shop.test}}]}]"),
		object("HTTPRoute", "stray", "parentRefs: [{name: front, sectionName: none}], hostnames: [shop.test]"))
	s.get("http://shop.test/").WantText("blue")

	for target, parts := range map[string][]string{
		"/api/explain?url=shop.test:PORT/": {
			"The HTTPRoute default/shop sends it to", `"listener":"Gateway default/front:`, "none of its rules matches the request", "it is refused (NoMatchingParent)",
		},
		"/api/explain?url=shop.test:PORT/&header=X-Api-Key:sesame": {"The HTTPRoute default/beta sends it to", "comes before its own"},
		"/api/explain?url=none.test:PORT/&gateway=default/front":   {`"status":404`, "Attach a route"},
		"/api/explain?url=shop.test:PORT/&gateway=default/other":   {"This router serves no Gateway default/other"},
		"/api/route?kind=GRPCRoute&namespace=default&name=shop":    {`"host":"rpc.test"`},
		"/api/route?kind=Gateway&namespace=default&name=front":     {"Gateway default/front/http: any host"},
		"/api/routes?problems=true":                                {`"found":1,`, `"name":"stray"`},
		"/metrics": {
			`route="HTTPRoute/shop"`, `route="GRPCRoute/shop"`, `route="HTTPRoute/stray",reason="NoMatchingParent"} 1`,
		},
	} {
		response := s.admin(target)
		for _, part := range parts {
			if err := response.Says(part); err != nil {
				t.Error(err)
			}
		}
	}
	if text := s.admin("/metrics").Text; strings.Contains(text, "zonerouter_route_unavailable{") {
		t.Errorf("a Gateway or a redirect counts as without pods:\n%s", text)
	}
	if text := s.admin("/api/route?kind=HTTPRoute&namespace=default&name=beta").WantText("x-api-key").Text; strings.Contains(text, "sesame") {
		t.Errorf("the page shows a key: %s", text)
	}
	testkit.Eventually(t, func() error {
		if text, _ := os.ReadFile(log); !strings.Contains(string(text), `"route":"shop","kind":"HTTPRoute"`) {
			return fmt.Errorf("the access log is %s", text)
		}
		return nil
	})
}

func TestTheToolsShowAPortThatIsClosed(t *testing.T) {
	port := testkit.FreePort(t)
	other, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	testkit.Must(t, err)
	defer other.Close()
	s := startOn(t, port, nil, front, service(t, "blue"), httpRoute("shop", "rules: [{"+to("blue")+"}]"),
		gateway("second", "{name: http, protocol: HTTP, port: PORT}"), object("HTTPRoute", "cut-off", "parentRefs: [{name: second}], rules: [{"+to("blue")+"}]"))
	s.admin("/api/explain?url=shop.test:PORT/").WantText("The router cannot listen on")
	s.admin("/metrics").WantText(`zonerouter_route_unavailable{namespace="default",route="Gateway/front"} 1`)
	s.admin("/api/route?kind=HTTPRoute&namespace=default&name=cut-off").WantText("brings it no client")
}

func TestExplainWithoutARouterOpensNoPort(t *testing.T) {
	s := &site{t: t, file: filepath.Join(t.TempDir(), "gateway.yaml"), port: testkit.FreePort(t)}
	s.write(front, service(t, "blue"), httpRoute("shop", "rules: [{"+to("blue")+"}]"))
	config, err := app.Configure([]string{"--manifests", s.file}, nil)
	testkit.Must(t, err)
	core, logs := observer.New(zap.WarnLevel)
	config.Log = zap.New(core)
	// A try to open the port would fail, and be logged.
	running, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", s.port))
	testkit.Must(t, err)
	defer running.Close()
	report, err := app.Explain(t.Context(), config, explain.Query{URL: fmt.Sprint("shop.test:", s.port)})
	testkit.Must(t, err)
	if report.Outcome != explain.Forwarded || logs.FilterMessageSnippet("port").Len() > 0 {
		t.Errorf("got %q and the log %v", report.Summary, logs.All())
	}
}
