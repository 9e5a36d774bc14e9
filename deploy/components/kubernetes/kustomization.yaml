# For a cluster that is not OpenShift. It comes last, as it moves everything to a
# namespace of its own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: zonerouter
resources:
  - namespace.yaml
  - routes.crd.yaml
patches:
  - target: {kind: ClusterRoleBinding}
    patch: |
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRoleBinding
      metadata: {name: zonerouter}
      subjects:
        - kind: ServiceAccount
          name: router
          namespace: zonerouter
  - target: {kind: DaemonSet|Deployment}
    patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: zonerouter}
      spec:
        template:
          spec:
            securityContext:
              runAsUser: 65532
              runAsGroup: 65532
            containers:
              - name: router
                env:
                  # No API server fills in spec.host here.
                  - name: ROUTER_SUBDOMAIN
                    value: ${name}-${namespace}.apps.example.com
