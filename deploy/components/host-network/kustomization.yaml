# Listens on the Node's own addresses.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet|Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/hostNetwork
        value: true
      - op: add
        path: /spec/template/spec/dnsPolicy
        value: ClusterFirstWithHostNet
      - op: replace
        path: /spec/template/spec/containers/0/ports/0/containerPort
        value: 80
      - op: replace
        path: /spec/template/spec/containers/0/ports/1/containerPort
        value: 443
      - op: replace
        path: /spec/template/spec/containers/0/env/0
        value: {name: ROUTER_SERVICE_HTTP_PORT, value: "80"}
      - op: replace
        path: /spec/template/spec/containers/0/env/1
        value: {name: ROUTER_SERVICE_HTTPS_PORT, value: "443"}
