package observe_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/observe/explain"
	. "github.com/zonerouter/zonerouter/internal/testkit/routertest"
)

func askFor[T any](t testing.TB, r *Router, path string) (answer T) {
	t.Helper()
	if err := json.Unmarshal([]byte(ask(t, r, path).WantStatus(200).Text), &answer); err != nil {
		t.Fatal(err)
	}
	return answer
}

func TestTheRouteListIsSearchedAndPaged(t *testing.T) {
	pod := NewPod(t, "blue")
	routes := []Option{Route("empty.test"), Route("warned.test").Annotate("haproxy.router.openshift.io/balance", "odd").To(pod), Route("r00.test").Named("zcopy")}
	for i := range 30 {
		routes = append(routes, Route(fmt.Sprintf("r%02d.test", i)).To(pod))
	}
	r := Start(t, routes...)
	for query, want := range map[string]string{
		"limit=2":                    "33: empty-test r00-test",
		"limit=2&offset=32":          "33: zcopy",
		"offset=9223372036854775807": "33:",
		"q=R2+9.TEST":                "1: r29-test",
		"q=alreadyclaimed":           "1: zcopy",
		"problems=true":              "3: empty-test warned-test zcopy",
	} {
		list := askFor[struct {
			Found  int
			Routes []explain.Name
		}](t, r, "/api/routes?"+query)
		got := fmt.Sprint(list.Found, ":")
		for _, route := range list.Routes {
			got += " " + route.Name
		}
		if got != want {
			t.Errorf("%s finds %q, want %q", query, got, want)
		}
	}

	for path, why := range map[string]string{
		"/api/routes?limit=201": "from 1 to 200", "/api/routes?offset=-1": "offset must", "/api/routes?q=" + strings.Repeat("a+", 9): "at most 8 words",
		"/api/explain?url=ftp://a": "must start with http",
	} {
		ask(t, r, path).WantStatus(400).WantText(why)
	}
	ask(t, r, "/api/route?namespace=default&name=none").WantStatus(404)
	if refused := askFor[explain.Route](t, r, "/api/route?namespace=default&name=zcopy"); refused.Reason != "HostAlreadyClaimed" {
		t.Errorf("%+v", refused)
	}
}

func TestThePageIsReadOnlyOutsideTheDemo(t *testing.T) {
	r := Start(t, Route("a.test"))
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post("http://"+r.Admin+"/api/demo?zone=a&fault=fail", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	if response.StatusCode != 405 {
		t.Errorf("got %s", response.Status)
	}
}
