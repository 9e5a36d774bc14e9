# For ports below 1024 on plain Kubernetes. Under no_new_privs the binary keeps its
# file capability only if the runtime has left it in the permitted set, as CRI-O does.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet|Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/securityContext/allowPrivilegeEscalation
        value: true
