package lb_test

import (
	"fmt"
	"net/netip"

	"github.com/zonerouter/zonerouter/lb"
)

type server string

func (server) Load() int { return 0 }

func Example() {
	here := lb.Locality{Zone: "a", Routers: []string{"a", "b"}}
	web := lb.Service[server]{Name: "web", Weight: 1, Endpoints: []lb.Endpoint[server]{
		{Target: "10.0.1.1:80", Zone: "a"},
		{Target: "10.0.2.1:80", Zone: "b"},
	}}
	picker := lb.New(lb.RoundRobin, here, []lb.Service[server]{web}, nil)

	target, reason := picker.Pick(0)
	fmt.Println(target, reason == lb.ReasonLocal)
	// Output: 10.0.1.1:80 true
}

func ExamplePlan() {
	here := lb.Locality{Zone: "a", Routers: []string{"a", "b", "c"}}
	plan := lb.Plan(here, lb.Balanced, map[string]float64{"a": 1, "b": 4, "c": 4})
	fmt.Printf("a %.2f, b %.2f, c %.2f\n", plan["a"], plan["b"], plan["c"])
	// Output: a 0.40, b 0.30, c 0.30
}

// Every router gives a client the same endpoint, and the same second choice.
func ExampleHash() {
	web := lb.Service[server]{Weight: 1}
	for _, id := range []string{"web-1", "web-2", "web-3"} {
		web.Endpoints = append(web.Endpoints, lb.Endpoint[server]{Target: server(id), ID: id})
	}
	picker := lb.New(lb.Source, lb.Locality{}, []lb.Service[server]{web}, nil)

	client := lb.Hash(netip.MustParseAddr("192.0.2.7"))
	first, _ := picker.Pick(client)
	second, _ := picker.PickWhere(client, func(s server) bool { return s != first })
	fmt.Println(first, second)
	// Output: web-3 web-1
}
