# An AWS Classic Load Balancer, which hides the client's address but for the PROXY protocol.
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
          service.beta.kubernetes.io/aws-load-balancer-proxy-protocol: "*"
          service.beta.kubernetes.io/aws-load-balancer-healthcheck-interval: "5"
          service.beta.kubernetes.io/aws-load-balancer-healthcheck-timeout: "4"
          service.beta.kubernetes.io/aws-load-balancer-healthcheck-healthy-threshold: "2"
          service.beta.kubernetes.io/aws-load-balancer-healthcheck-unhealthy-threshold: "2"
  - target: {kind: DaemonSet|Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ROUTER_USE_PROXY_PROTOCOL, value: "true"}
