# For ports below 1024. Under no_new_privs, whether the binary gets its file
# capability depends on the container runtime.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet|Deployment}
    patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: zonerouter}
      spec:
        template:
          spec:
            containers:
              - name: router
                securityContext:
                  allowPrivilegeEscalation: true
