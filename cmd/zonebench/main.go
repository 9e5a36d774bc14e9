// Zonebench compares zonerouter with other proxies, or loads a running router.
package main

import (
	"os"

	"github.com/zonerouter/zonerouter/bench"
)

func main() { os.Exit(bench.Main()) }
