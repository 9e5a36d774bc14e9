# hostnetwork-v2 with host paths. The stock router shares the account, but its pods
# ask for privilege escalation or name their SCC, and so are never admitted under this.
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
allowPrivilegeEscalation: false
allowedCapabilities: [NET_BIND_SERVICE]
seccompProfiles: [runtime/default]
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostPID: false
allowPrivilegedContainer: false
readOnlyRootFilesystem: false
defaultAddCapabilities: []
requiredDropCapabilities: [ALL]
runAsUser: {type: MustRunAsRange}
seLinuxContext: {type: MustRunAs}
fsGroup: {type: MustRunAs}
supplementalGroups: {type: MustRunAs}
volumes: [configMap, downwardAPI, emptyDir, hostPath, projected, secret]
