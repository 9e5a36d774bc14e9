# Insists that a Deployment is even over the zones. A Node with no zone then gets no
# router. A lost zone, whose Nodes are tainted, does not hold up the others.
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
            topologySpreadConstraints:
              - $patch: replace
              - topologyKey: topology.kubernetes.io/zone
                maxSkew: 1
                whenUnsatisfiable: DoNotSchedule
                nodeTaintsPolicy: Honor
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: zonerouter
                    app.kubernetes.io/instance: zonerouter
                matchLabelKeys: [pod-template-hash]
              - topologyKey: kubernetes.io/hostname
                maxSkew: 1
                whenUnsatisfiable: ScheduleAnyway
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: zonerouter
                    app.kubernetes.io/instance: zonerouter
                matchLabelKeys: [pod-template-hash]
