kind: Endpoints
apiVersion: v1
metadata: {name: web}
subsets: [{addresses: [{ip: 10.0.0.1}], ports: [{port: 80}]}]
---
kind: EndpointSlice
apiVersion: discovery.k8s.io/v1
metadata: {name: zoned, labels: {kubernetes.io/service-name: zoned}}
addressType: IPv4
ports: [{port: 80}]
endpoints: [{addresses: [10.0.0.1], zone: a}, {addresses: [10.0.0.2], zone: b}]
---
kind: RouteList
apiVersion: route.openshift.io/v1
items:
- metadata:
    name: a
    annotations:
      haproxy.router.openshift.io/timeout: 1.5s #! warning BadValue: is ignored
      haproxy.router.openshift.io/ballance: source #! warning UnknownAnnotation: did you mean
      haproxy.router.openshift.io/hsts_header: max-age=1 #! warning NoEffect: on plain routes
      nginx.ingress.kubernetes.io/rewrite-target: / #! warning ForeignAnnotation
      haproxy.router.openshift.io/ip_allowlist: 10.0.0.1,10.0.0.2 #! warning Differs: admits everyone
      haproxy.router.openshift.io/rate-limit-connections: true #! difference Differs: IPv6
      haproxy.router.openshift.io/rate-limit-connections.rate-http: 10
      zonerouter.io/slow-start: 10s #! difference OwnAnnotation
      example.com/owner: shop
  spec:
    host: shop.test
    to: {name: web}
    paths: / #! warning BadInput: did you mean "path"?
- metadata: {name: b}
  spec:
    to: {name: web}
    host: shop.test #! error HostAlreadyClaimed: the older route a holds
- metadata: {name: c}
  spec:
    to: {name: web}
    tls:
      externalCertificate: {name: absent} #! error ExternalCertificateValidationFailed: does not exist
- metadata: {name: d}
  spec:
    to: {name: zoned} #! difference ZonesPreferred
- metadata: {} #! error BadInput: metadata.name: required
  spec: {to: {name: web}}
