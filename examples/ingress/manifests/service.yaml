apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  ports: [{name: http, port: 80, targetPort: 3000}]
---
# In a cluster, Kubernetes writes this.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: shop
  labels: {kubernetes.io/service-name: shop}
addressType: IPv4
ports: [{name: http, port: 3000}]
endpoints:
  - addresses: [127.0.0.1]
