package router_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/router"
)

func Example() {
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "hello to", r.Header.Get("X-Forwarded-For"))
	}))
	defer app.Close()

	config, err := router.Configure([]string{
		"--route", "localhost=" + app.Listener.Addr().String(),
		"--bind-address", "127.0.0.1", "--http-port", "0", "--https-port", "off", "--stats-port", "off",
	}, nil)
	if err != nil {
		log.Panic(err)
	}
	config.Log = zap.NewNop()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	r, err := router.Start(ctx, config)
	if err != nil {
		log.Panic(err)
	}

	response, err := http.Get(fmt.Sprintf("http://localhost:%d/", r.Addrs().HTTP.Port()))
	if err != nil {
		log.Panic(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	fmt.Print(string(body))

	stop()
	fmt.Println(r.Wait())
	// Output:
	// hello to 127.0.0.1
	// <nil>
}

func ExampleCheck() {
	config, err := router.Configure([]string{"--manifests", "testdata/shop.yaml"}, nil)
	if err != nil {
		log.Panic(err)
	}
	report, err := router.Check(context.Background(), config)
	if err != nil {
		log.Panic(err)
	}
	for _, v := range report.Verdicts {
		fmt.Printf("%s/%s %s%s admitted=%t reason=%q\n", v.Namespace, v.Name, v.Host, v.Path, v.Admitted, v.Reason)
	}
	for _, f := range report.Findings {
		if f.Severity == "error" {
			fmt.Printf("%s:%d: %s: %s\n", f.File, f.Line, f.Route, f.Code)
		}
	}
	// Output:
	// shop/web shop.example.com/cart admitted=true reason=""
	// squatter/web shop.example.com admitted=false reason="HostAlreadyClaimed"
	// testdata/shop.yaml:13: squatter/web: HostAlreadyClaimed
}

func ExampleExplain() {
	config, err := router.Configure([]string{"--manifests", "testdata/shop.yaml"}, nil)
	if err != nil {
		log.Panic(err)
	}
	for _, url := range []string{"https://shop.example.com/cart/1", "http://shop.example.com/cart/1", "https://shop.example.com/"} {
		e, err := router.Explain(context.Background(), config, router.Request{URL: url})
		if err != nil {
			log.Panic(err)
		}
		fmt.Printf("%s route=%q status=%d cause=%q fails=%t\n", e.Outcome, e.Route, e.Status, e.Cause, e.Fails)
	}
	// Output:
	// forwarded route="shop/web" status=0 cause="" fails=false
	// answered route="shop/web" status=302 cause="redirect" fails=false
	// answered route="" status=503 cause="no_route" fails=true
}
