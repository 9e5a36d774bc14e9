# With no other router to take over, an update is a gap in service. This keeps it short.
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
            terminationGracePeriodSeconds: 20
            containers:
              - name: router
                env:
                  - name: ROUTER_GRACEFUL_SHUTDOWN_DELAY
                    value: 0s
                  - name: ROUTER_MAX_SHUTDOWN_TIMEOUT
                    value: 5s
