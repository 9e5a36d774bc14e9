// Package deploy embeds the kustomize files from which "zonerouter manifests"
// makes its output.
package deploy

import "embed"

//go:generate sh components/kubernetes/copy-crd.sh

// Kustomize holds the folders base and components. Their contents change from
// release to release.
//
//go:embed base components/*/*.yaml
var Kustomize embed.FS
