apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zonerouter
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
rules:
  - apiGroups: [""]
    resources: [namespaces, services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [route.openshift.io]
    resources: [routes]
    verbs: [list, watch]
  - apiGroups: [route.openshift.io]
    resources: [routes/status]
    verbs: [update]
  # To ask who reads the metrics, and whether they may.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # For "zonerouter explain" inside a router's pod, which asks the stats port.
  - apiGroups: [route.openshift.io]
    resources: [routers/metrics]
    resourceNames: [zonerouter]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: zonerouter
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: zonerouter
subjects:
  - kind: ServiceAccount
    name: router
    namespace: openshift-ingress
