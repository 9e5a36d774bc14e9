# Gives the rights that ZONEROUTER_ACME=true needs. The account may then read and
# write every Secret of its own namespace.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rights.yaml
