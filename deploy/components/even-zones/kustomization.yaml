# Insists that a Deployment is even over the zones. A Node with no zone then gets no
# router. A lost zone, whose Nodes are tainted, does not hold up the others.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet|Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/topologySpreadConstraints/0/whenUnsatisfiable
        value: DoNotSchedule
      - op: add
        path: /spec/template/spec/topologySpreadConstraints/0/nodeTaintsPolicy
        value: Honor
