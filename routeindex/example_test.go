package routeindex_test

import (
	"fmt"
	"sync/atomic"

	"github.com/zonerouter/zonerouter/routeindex"
)

func Example() {
	const plain, secure = 1, 2
	var routes atomic.Pointer[routeindex.Index[string]]

	editor := routes.Load().Edit()
	editor.Set("shop.example.com", []routeindex.Entry[string]{
		{Path: "/", Classes: plain | secure, Value: "storefront"},
		{Path: "/admin", Classes: secure, Value: "back office"},
	})
	editor.Set("*.example.com", []routeindex.Entry[string]{{Classes: plain, Value: "landing page"}})
	routes.Store(editor.Index())

	fmt.Println(routes.Load().Lookup("shop.example.com", "/admin/users", secure))
	fmt.Println(routes.Load().Lookup("shop.example.com", "/admin/users", plain))
	fmt.Println(routes.Load().Lookup("blog.example.com", "/", plain))
	// Output:
	// back office true
	// storefront true
	// landing page true
}
