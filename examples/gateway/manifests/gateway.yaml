apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: zonerouter}
spec: {controllerName: zonerouter.io/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: front}
spec:
  gatewayClassName: zonerouter
  listeners:
    - {name: http, protocol: HTTP, port: 8080}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: front}]
  hostnames: [localhost]
  rules:
    - backendRefs: [{name: shop, port: 80}]
