# There is a Secret for each host, so no list of names can narrow this.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: zonerouter-acme
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: zonerouter-acme
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: zonerouter-acme}
subjects: [{kind: ServiceAccount, name: router, namespace: openshift-ingress}]
---
# Events tell a tenant why a certificate does not come.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zonerouter-acme
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: zonerouter-acme
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: zonerouter-acme}
subjects: [{kind: ServiceAccount, name: router, namespace: openshift-ingress}]
