# Runs on control-plane Nodes, for clusters of three Nodes or one.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet|Deployment}
    patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: zonerouter}
      spec:
        template:
          spec:
            # A cluster that was installed before OpenShift 4.12 has only the second label.
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                    - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
                    - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
            tolerations:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
              - key: node-role.kubernetes.io/master
                operator: Exists
