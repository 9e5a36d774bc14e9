# For ports below 1024. Under no_new_privs, whether the binary gets its file
# capability depends on the container runtime.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet|Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/securityContext/allowPrivilegeEscalation
        value: true
