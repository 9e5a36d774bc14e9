# The routers keep the keys of their TLS session tickets here. It has no data of its
# own, so that applying it again keeps theirs.
apiVersion: v1
kind: Secret
metadata:
  name: zonerouter-ticket-keys
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: zonerouter-ticket-keys
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [zonerouter-ticket-keys]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: zonerouter-ticket-keys
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: zonerouter-ticket-keys
subjects:
  - kind: ServiceAccount
    name: router
    namespace: openshift-ingress
