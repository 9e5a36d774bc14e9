package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zonerouter/zonerouter/internal/signer"
)

// release is set by the linker: -X main.release=v1.2.3.
var release string

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version and how it was built",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "%s\nRSA signatures: %s\n", version(), signer.Describe())
		},
	}
}

// version returns a line such as "zonerouter v1.2.3 (commit 0123456789ab, go1.26.0, linux/amd64)".
func version() string {
	name, details := "devel", []string(nil)
	if info, ok := debug.ReadBuildInfo(); ok {
		name = cmp.Or(strings.Trim(info.Main.Version, "()"), name)
		for _, s := range info.Settings {
			switch {
			case s.Key == "vcs.revision":
				details = append(details, fmt.Sprintf("commit %.12s", s.Value))
			case s.Key == "vcs.modified" && s.Value == "true":
				details = append(details, "modified")
			case s.Key == "GOFIPS140" && s.Value != "off":
				details = append(details, "FIPS module "+s.Value)
			}
		}
	}
	details = append(details, runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH)
	return fmt.Sprintf("zonerouter %s (%s)", cmp.Or(release, name), strings.Join(details, ", "))
}
