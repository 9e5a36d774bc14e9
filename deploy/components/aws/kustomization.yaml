# An AWS Network Load Balancer. It drops idle connections silently after 350 s, so
# the router closes them first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Service, name: zonerouter}
    patch: |
      apiVersion: v1
      kind: Service
      metadata:
        name: zonerouter
        annotations:
          service.beta.kubernetes.io/aws-load-balancer-type: nlb
          service.beta.kubernetes.io/aws-load-balancer-healthcheck-interval: "10"
          service.beta.kubernetes.io/aws-load-balancer-healthcheck-timeout: "4"
          service.beta.kubernetes.io/aws-load-balancer-healthcheck-healthy-threshold: "2"
          service.beta.kubernetes.io/aws-load-balancer-healthcheck-unhealthy-threshold: "2"
  - target: {kind: DaemonSet|Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ROUTER_DEFAULT_TUNNEL_TIMEOUT, value: 349s}
