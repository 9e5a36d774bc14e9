# Fails readiness while the router's Node is cordoned: a drain skips DaemonSets.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rights.yaml
patches:
  - target: {kind: DaemonSet|Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ZONEROUTER_DRAIN_ON_CORDON, value: "true"}
