#!/bin/sh
# Copies the Route CRD, with its licence, from the module that has the Route types.
set -e
cd "$(dirname "$0")"
api=$(go list -m -f '{{.Dir}}' github.com/openshift/api)
{
	echo '# Copied by "make generate" from github.com/openshift/api. See routes.crd.LICENSE.'
	cat "$api/route/v1/zz_generated.crd-manifests/routes.crd.yaml"
} >routes.crd.yaml
cat "$api/LICENSE" >routes.crd.LICENSE
