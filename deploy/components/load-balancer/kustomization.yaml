# Puts a load balancer before the Service. Local keeps the client's address, and its zone.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Service, name: zonerouter}
    patch: |
      apiVersion: v1
      kind: Service
      metadata:
        name: zonerouter
      spec:
        type: LoadBalancer
        externalTrafficPolicy: Local
