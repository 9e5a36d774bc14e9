# For the host network and for low ports, which no built-in SCC short of privileged
# allows together with a capability and a seccomp profile. It follows openshift.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scc.yaml
patches:
  - target: {kind: DaemonSet|Deployment}
    patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: zonerouter}
      spec:
        template:
          metadata:
            annotations:
              openshift.io/required-scc: zonerouter
