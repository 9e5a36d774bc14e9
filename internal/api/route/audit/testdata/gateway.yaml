{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: ours}, spec: {controllerName: example.com/ours}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: front}
spec:
  gatewayClassName: ours
  listeners:
    - {name: http, protocol: HTTP, port: 8080, allowedRoutes: {namespaces: {from: All}}}
    - {name: https, protocol: HTTPS, port: 8443, tls: {certificateRefs: [{name: none}]}} #! error NotServed: Secret default/none
---
apiVersion: gateway.networking.k8s.io/v1 #! error Invalid: no GatewayClass "theirs"
kind: Gateway
metadata: {name: foreign}
spec: {gatewayClassName: theirs, listeners: [{name: http, protocol: HTTP, port: 8081}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: front}]
  rules: #! warning NoEndpoints: has no ready endpoint
    - backendRefs:
        - {name: empty, port: 80}
        - {name: absent, port: 80} #! error NotServed: there is no Service default/absent
    - filters:
        - {type: ExtensionRef, extensionRef: {group: example.com, kind: Login, name: staff}} #! error NotServed: Login.example.com
---
apiVersion: gateway.networking.k8s.io/v1 #! error NoMatchingParent: no listener of that name
kind: HTTPRoute
metadata: {name: stray}
spec: {parentRefs: [{name: front, sectionName: none}]}
---
{apiVersion: v1, kind: Service, metadata: {name: empty}, spec: {ports: [{port: 80}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: shop}
spec: #! warning NetworkPolicyBlocks: see NetworkPolicy deny
  parentRefs: [{name: front}]
  hostnames: [rpc.test]
  rules: [{backendRefs: [{name: rpc, namespace: closed, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: ReferenceGrant
metadata: {name: routes, namespace: closed}
spec: {from: [{group: gateway.networking.k8s.io, kind: GRPCRoute, namespace: default}], to: [{group: "", kind: Service}]}
---
{apiVersion: v1, kind: Service, metadata: {name: rpc, namespace: closed}, spec: {selector: {app: rpc}, ports: [{port: 80}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: rpc, namespace: closed, labels: {kubernetes.io/service-name: rpc}}
addressType: IPv4
ports: [{port: 9000}]
endpoints: [{addresses: [127.0.0.1]}]
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: closed}, spec: {podSelector: {}}}
