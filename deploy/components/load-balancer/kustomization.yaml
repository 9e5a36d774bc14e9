# Puts a load balancer before the Service. Local keeps the client's address, and its zone.
# It has the cluster's first address family only, as the stock router's does: not every
# cloud takes a Service with both.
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
        ipFamilyPolicy: null
        type: LoadBalancer
        externalTrafficPolicy: Local
