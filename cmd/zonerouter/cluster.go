package main

import (
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/zonerouter/zonerouter/internal/source/kube"
)

// withCluster is for a command that acts on a cluster, but takes none of the
// router's settings. The caller closes the client.
func withCluster(cmd *cobra.Command) func() (*kube.Client, error) {
	var overrides clientcmd.ConfigOverrides
	path := cmd.Flags().String("kubeconfig", "", "The kubeconfig's `PATH`, if not the one that oc uses.")
	cmd.Flags().StringVar(&overrides.CurrentContext, "context", "", "The `NAME` of its context, if not the current one.")
	return func() (*kube.Client, error) { return kube.Connect(*path, &overrides) }
}
