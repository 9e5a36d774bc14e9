# For the host network, under the built-in SCC that allows it. It follows openshift.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rights.yaml
patches:
  - target: {kind: DaemonSet|Deployment}
    patch: |
      - op: replace
        path: /spec/template/metadata/annotations/openshift.io~1required-scc
        value: hostnetwork-v2
      # That SCC refuses what low-ports asks for, and CRI-O does not need it.
      - op: replace
        path: /spec/template/spec/containers/0/securityContext/allowPrivilegeEscalation
        value: false
