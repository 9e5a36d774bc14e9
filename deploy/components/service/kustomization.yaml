# A Service for clients inside the cluster.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service.yaml
patches:
  - target: {kind: DaemonSet|Deployment}
    patch: |
      # Applications build links from the port that they are told.
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ZONEROUTER_PUBLIC_HTTP_PORT, value: "80"}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ZONEROUTER_PUBLIC_HTTPS_PORT, value: "443"}
