# For a saved state on the Node. It follows openshift-scc.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scc.yaml
patches:
  - target: {kind: Role, name: zonerouter-scc}
    patch: |
      - {op: replace, path: /rules/0/resourceNames, value: [zonerouter]}
  - target: {kind: DaemonSet|Deployment}
    patch: |
      - op: replace
        path: /spec/template/metadata/annotations/openshift.io~1required-scc
        value: zonerouter
