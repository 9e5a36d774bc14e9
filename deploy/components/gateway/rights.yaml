apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zonerouter-gateway
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
rules:
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes, backendtlspolicies, referencegrants]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      - gatewayclasses/status
      - gateways/status
      - listenersets/status
      - httproutes/status
      - grpcroutes/status
      - tlsroutes/status
      - tcproutes/status
      - backendtlspolicies/status
    verbs: [update, patch]
  - apiGroups: [""]
    resources: [namespaces, secrets, configmaps]
    verbs: [get, list, watch]
  # Each Gateway gets a Service, whose slices name the router pods.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, create, patch, delete]
  # OpenShift asks for this before a slice may hold pods' addresses.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices/restricted]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: zonerouter-gateway
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: zonerouter-gateway}
subjects: [{kind: ServiceAccount, name: router, namespace: openshift-ingress}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: zonerouter-gateway
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [zonerouter-gateway-ports]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: zonerouter-gateway
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: zonerouter-gateway}
subjects: [{kind: ServiceAccount, name: router, namespace: openshift-ingress}]
