apiVersion: route.openshift.io/v1
kind: Route
metadata:
  namespace: shop
  name: web
  annotations:
    zonerouter.io/zone-policy: local
    zonerouter.io/health-check-path: /healthz
    zonerouter.io/slow-start: 30s
    zonerouter.io/reject-with-status: "true"
    haproxy.router.openshift.io/ip_allowlist: 192.0.2.0/24
spec:
  host: shop.test
  path: /cart
  to: {name: web}
  tls: {termination: edge}
---
# As old dumps and hurried people write it.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Route
    metadata:
      namespace: shop
      name: plain
      annotations: {zonerouter.io/zone-policy: "off"}
    spec: {host: plain.shop.test, to: {name: web}, tls: {}}
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: skipped}
