apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: blue
  labels: {kubernetes.io/service-name: blue}
addressType: IPv4
ports: [{port: 3001}]
endpoints: [{addresses: [127.0.0.1]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: green
  labels: {kubernetes.io/service-name: green}
addressType: IPv4
ports: [{port: 3002}]
endpoints: [{addresses: [127.0.0.1]}]
