apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zonerouter-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
rules:
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, ingressclasses]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses/status]
    verbs: [patch]
  # For certificates, logins and the headers that annotations name.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: zonerouter-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: zonerouter-ingress}
subjects: [{kind: ServiceAccount, name: router, namespace: openshift-ingress}]
