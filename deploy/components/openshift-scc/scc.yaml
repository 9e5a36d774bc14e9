# The stock router shares the account, so its pods may be admitted under this too.
# It therefore forces nothing on a pod that the built-in hostnetwork does not: were
# it to drop ALL, HAProxy could no longer bind its ports.
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: zonerouter
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
priority: 0
allowHostNetwork: true
allowHostPorts: true
allowPrivilegeEscalation: true
allowedCapabilities: [NET_BIND_SERVICE]
seccompProfiles: ["*"]
allowHostDirVolumePlugin: false
allowHostIPC: false
allowHostPID: false
allowPrivilegedContainer: false
readOnlyRootFilesystem: false
defaultAddCapabilities: []
requiredDropCapabilities: [KILL, MKNOD, SETUID, SETGID]
runAsUser: {type: MustRunAsRange}
seLinuxContext: {type: MustRunAs}
fsGroup: {type: MustRunAs}
supplementalGroups: {type: MustRunAs}
volumes: [configMap, csi, downwardAPI, emptyDir, ephemeral, persistentVolumeClaim, projected, secret]
---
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
    resourceNames: [zonerouter]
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
