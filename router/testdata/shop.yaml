apiVersion: route.openshift.io/v1
kind: Route
metadata: {namespace: shop, name: web}
spec:
  host: shop.example.com
  path: /cart
  to: {name: web}
  tls: {termination: edge, insecureEdgeTerminationPolicy: Redirect}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata: {namespace: squatter, name: web}
spec: {host: shop.example.com, to: {name: web}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  namespace: shop
  name: web
  labels: {kubernetes.io/service-name: web}
addressType: IPv4
ports: [{port: 3000}]
endpoints:
  - addresses: [127.0.0.1]
