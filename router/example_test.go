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
