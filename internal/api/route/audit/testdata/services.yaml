kind: List
apiVersion: v1
items:
- {kind: Service, apiVersion: v1, metadata: {name: frontend}, spec: {ports: [{name: http, port: 80, targetPort: 8080}]}}
- {kind: Service, apiVersion: v1, metadata: {name: empty}, spec: {ports: [{name: http, port: 80, targetPort: 8080}]}}
- {kind: Service, apiVersion: v1, metadata: {name: two}, spec: {ports: [{name: a, port: 1}, {name: b, port: 2}]}}
- {kind: Service, apiVersion: v1, metadata: {name: outside}, spec: {type: ExternalName, externalName: example.com}}
- kind: EndpointSlice
  apiVersion: discovery.k8s.io/v1
  metadata: {name: frontend, labels: {kubernetes.io/service-name: frontend}}
  addressType: IPv4
  ports: [{name: http, port: 8080}]
  endpoints: [{addresses: [10.0.0.1]}]
- kind: Endpoints #! warning EndpointDropped: link-local
  apiVersion: v1
  metadata: {name: two}
  subsets: [{addresses: [{ip: 10.0.0.2}, {ip: 169.254.0.9}], ports: [{name: a, port: 1}, {name: b, port: 2}]}]
---
kind: RouteList
apiVersion: route.openshift.io/v1
items:
- metadata: {name: by-name}
  spec: {to: {name: frontend}, port: {targetPort: http}}
- metadata: {name: by-number}
  spec: {to: {name: frontend}, port: {targetPort: 8080}}
- metadata: {name: by-service-number}
  spec:
    to: {name: frontend}
    port: {targetPort: 80} #! warning PortMissing: no port "80", only http, 8080; a route names
- metadata: {name: alternates}
  spec:
    to: {name: empty} #! warning NoEndpoints: it needs an EndpointSlice
    alternateBackends:
    - {name: fronted} #! warning ServiceMissing: did you mean "frontend"?
    - {name: outside} #! warning NoEndpoints: ExternalName
    - {name: two} #! warning PortAmbiguous: has 2 ports
- metadata: {name: no-pods-and-no-port}
  spec:
    to: {name: empty}
    port: {targetPort: https} #! warning PortMissing: only http, 8080
- metadata: {name: weightless}
  spec:
    to: {name: frontend, weight: 0} #! warning NoWeight
