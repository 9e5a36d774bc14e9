# Like the CRD, it has no instance label, so that uninstalling by that label spares it.
apiVersion: v1
kind: Namespace
metadata:
  name: zonerouter
  labels:
    # The host network needs this. On the pod network, restricted will do.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: router
  namespace: zonerouter
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
