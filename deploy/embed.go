// Package deploy embeds the kustomize files from which "zonerouter manifests"
// makes its output.
package deploy

import "embed"

//go:generate sh components/kubernetes/copy-crd.sh

// Kustomize holds the folders base and components, and the further files that
// the command reads. Their contents change from release to release.
//
//go:embed base components/*/*.yaml swap monitoring/alerts.yaml monitoring/rule.yaml
var Kustomize embed.FS
