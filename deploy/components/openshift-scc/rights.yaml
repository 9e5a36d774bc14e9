apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: zonerouter-scc
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [hostnetwork-v2]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: zonerouter-scc
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: zonerouter-scc
subjects:
  - kind: ServiceAccount
    name: router
    namespace: openshift-ingress
