apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zonerouter-nodes
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: zonerouter-nodes
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: zonerouter-nodes
subjects:
  - kind: ServiceAccount
    name: router
    namespace: openshift-ingress
