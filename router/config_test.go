package router_test

import (
	"strings"
	"testing"

	"github.com/zonerouter/zonerouter/internal/testkit"
	"github.com/zonerouter/zonerouter/router"
)

func TestAConfigMadeByHandIsRefused(t *testing.T) {
	for _, config := range []*router.Config{nil, {}} {
		_, startErr := router.Start(t.Context(), config)
		_, checkErr := router.Check(t.Context(), config)
		_, explainErr := router.Explain(t.Context(), config, router.Request{URL: "shop.test"})
		for _, err := range []error{startErr, checkErr, explainErr} {
			if err == nil || !strings.Contains(err.Error(), "router.Configure") {
				t.Errorf("got %v", err)
			}
		}
	}
}

func TestTheLogMayBeNil(t *testing.T) {
	config, err := router.Configure([]string{"--source", "standalone", "--https-port", "off"}, testkit.FreePorts(t).Env())
	testkit.Must(t, err)
	config.Log = nil
	r, err := router.Start(t.Context(), config)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, r.Wait()) })
	testkit.Receive(t, r.Ready())
}
