# Makes the DaemonSet a Deployment: two replicas for each of three zones.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - budget.yaml
patches:
  - target: {kind: DaemonSet}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: Deployment}
  - target: {kind: Deployment}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: zonerouter}
      spec:
        replicas: 6
        updateStrategy: null
        strategy:
          type: RollingUpdate
          rollingUpdate:
            maxSurge: 1
            maxUnavailable: 0
        template:
          spec:
            topologySpreadConstraints:
              - topologyKey: topology.kubernetes.io/zone
                maxSkew: 1
                whenUnsatisfiable: ScheduleAnyway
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
