// Package demo runs the real router in front of built-in pods in three zones,
// sends it a trickle of requests, and shows where they go as zones fail.
//
// All of it stays on loopback and needs no privilege. That rules out dropping
// packets, so a failed zone resets and refuses connections instead.
package demo

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/app"
)

const (
	loopback = "127.0.0.1"
	// Browsers and curl take any name under localhost for loopback (RFC 6761, 6.3).
	shopHost    = "shop.localhost"
	controlHost = "zones.localhost"
)

// zoneNames are also the keys that fail and restore them. The router is in the first.
var zoneNames = []string{"a", "b", "c"}

// Ports are those that the demo tries first. It takes any free one for each
// that is in use.
type Ports struct{ HTTP, HTTPS, Stats uint16 }

// Run runs the demo on the terminal until ctx ends, or its user does.
func Run(ctx context.Context, ports Ports) error {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	site, err := startSite()
	if err != nil {
		return err
	}
	defer site.close()

	dir, err := os.MkdirTemp("", "zonerouter-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // The system clears that folder too.
	file := filepath.Join(dir, "demo.yaml")
	if err := os.WriteFile(file, site.manifests(), 0o644); err != nil {
		return err
	}

	config, err := app.Configure([]string{
		"--manifests", file, "--router-domain", "localhost", "--bind-address", loopback,
		"--http-port", orAny(ports.HTTP), "--https-port", orAny(ports.HTTPS), "--listen-addr", net.JoinHostPort(loopback, orAny(ports.Stats)),
		// As if each other zone had a router too, with as many clients.
		"--zone", zoneNames[0], "--router-zones", strings.Join(zoneNames, ","),
		"--drain-timeout", "2s",
	}, nil)
	if err != nil {
		return err
	}
	screen := newScreen()
	defer screen.close()
	config.Log, config.Demo = screen.logger(), site
	r, err := app.Start(ctx, config)
	if err != nil {
		return err
	}
	select {
	case <-r.Ready():
		keys := screen.keys()
		fmt.Fprint(screen, instructions(r.Addrs(), file, keys != nil))
		go obey(keys, site, screen, quit)
		watch(ctx, r.Addrs().HTTP, site, screen)
	case <-ctx.Done():
	}
	return r.Wait()
}

func orAny(port uint16) string {
	text := strconv.Itoa(int(port))
	listener, err := net.Listen("tcp4", net.JoinHostPort(loopback, text))
	if err != nil {
		return "0"
	}
	listener.Close()
	return text
}

func instructions(addrs app.Addrs, file string, hasKeys bool) string {
	curl, keys := "curl", ""
	for _, name := range []string{"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"} {
		if os.Getenv(name) != "" {
			curl = "curl --noproxy localhost"
		}
	}
	if hasKeys {
		keys = "Or press a, b or c to fail and restore that zone. "
	}
	return fmt.Sprintf(`zonerouter is in zone a, in front of two pods in each of the zones a, b and c.
Requests stay in its zone:

  %[1]s http://%[2]s:%[4]d/
  %[1]s -k https://%[2]s:%[5]d/

Take that zone away, see where they go, and bring it back:

  %[1]s -X POST http://%[3]s:%[4]d/a/fail
  %[1]s http://%[2]s:%[4]d/
  %[1]s -X POST http://%[3]s:%[4]d/a/restore

In place of fail, 503 and hang leave its pods up but useless.

Status page:  http://%[6]s/
Routes:       %[7]s (edits apply at once)

%[8]sCtrl-C stops the demo.

`, curl, shopHost, controlHost, addrs.HTTP.Port(), addrs.HTTPS.Port(), addrs.Stats, file, keys)
}

// obey acts on the keys that the user presses.
func obey(keys <-chan byte, site *site, screen *screen, quit func()) {
	const ctrlC, ctrlD = 3, 4
	if keys == nil {
		return
	}
	for key := range keys {
		if key == 'q' || key == ctrlC || key == ctrlD {
			quit()
		} else if zone := strings.ToLower(string(rune(key))); slices.Contains(zoneNames, zone) {
			next := stopped
			if slices.Contains(site.Failed(), zone) {
				next = none
			}
			if err := site.SetFault(zone, string(next)); err != nil {
				fmt.Fprintln(screen, err)
			}
		}
	}
}
