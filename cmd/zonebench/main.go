// Zonebench compares zonerouter with other proxies, and loads a router that is
// already running. docs/performance.md describes it.
package main

import (
	"os"

	"github.com/zonerouter/zonerouter/bench"
)

func main() { os.Exit(bench.Main()) }
