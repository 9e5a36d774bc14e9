# With no other router to take over, an update is a gap in service. This keeps it short.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet|Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/terminationGracePeriodSeconds
        value: 20
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ROUTER_GRACEFUL_SHUTDOWN_DELAY, value: 0s}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ROUTER_MAX_SHUTDOWN_TIMEOUT, value: 5s}
