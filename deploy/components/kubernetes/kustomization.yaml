# For a cluster that is not OpenShift. It comes last, as it moves everything to a
# namespace of its own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: zonerouter
resources:
  - namespace.yaml
  - routes.crd.yaml
patches:
  - target: {kind: ClusterRoleBinding|RoleBinding}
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
      - op: add
        path: /spec/template/spec/securityContext/runAsUser
        value: 65532
      - op: add
        path: /spec/template/spec/securityContext/runAsGroup
        value: 65532
      # No API server fills in spec.host here.
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ROUTER_SUBDOMAIN, value: "${name}-${namespace}.apps.example.com"}
