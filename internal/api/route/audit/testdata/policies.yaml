kind: List
apiVersion: v1
items:
# As OpenShift's documentation has it.
- {kind: Service, apiVersion: v1, metadata: {name: web, namespace: usual}, spec: {selector: {app: web}, ports: [{port: 80}]}}
- {kind: Endpoints, apiVersion: v1, metadata: {name: web, namespace: usual}, subsets: [{addresses: [{ip: 10.0.0.1}], ports: [{port: 80}]}]}
- {kind: Route, apiVersion: v1, metadata: {name: web, namespace: usual}, spec: {to: {name: web}}}
- kind: NetworkPolicy
  apiVersion: networking.k8s.io/v1
  metadata: {name: p0, namespace: usual}
  spec: {podSelector: {}}
- kind: NetworkPolicy
  apiVersion: networking.k8s.io/v1
  metadata: {name: p1, namespace: usual}
  spec: {podSelector: {}, ingress: [{from: [{namespaceSelector: {matchLabels: {policy-group.network.openshift.io/ingress: ''}}}]}]}

# Only the namespace's own pods.
- {kind: Service, apiVersion: v1, metadata: {name: web, namespace: closed}, spec: {selector: {app: web}, ports: [{port: 80}]}}
- {kind: Endpoints, apiVersion: v1, metadata: {name: web, namespace: closed}, subsets: [{addresses: [{ip: 10.0.0.1}], ports: [{port: 80}]}]}
- {kind: Route, apiVersion: v1, metadata: {name: web, namespace: closed}, spec: {to: {name: web}}} #! warning NetworkPolicyBlocks: from openshift-ingress: see NetworkPolicy p0 (testdata/policies.yaml:
- kind: NetworkPolicy
  apiVersion: networking.k8s.io/v1
  metadata: {name: p0, namespace: closed}
  spec: {podSelector: {}, ingress: [{from: [{podSelector: {}}]}]}

# Only the stock router's pods.
- {kind: Service, apiVersion: v1, metadata: {name: web, namespace: stock-only}, spec: {selector: {app: web}, ports: [{port: 80}]}}
- {kind: Endpoints, apiVersion: v1, metadata: {name: web, namespace: stock-only}, subsets: [{addresses: [{ip: 10.0.0.1}], ports: [{port: 80}]}]}
- {kind: Route, apiVersion: v1, metadata: {name: web, namespace: stock-only}, spec: {to: {name: web}}} #! warning NetworkPolicyBlocks: accept no connection
- kind: NetworkPolicy
  apiVersion: networking.k8s.io/v1
  metadata: {name: p0, namespace: stock-only}
  spec: {podSelector: {matchLabels: {app: web}}, ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {ingresscontroller.operator.openshift.io/deployment-ingresscontroller: default}}}]}]}

# Another port.
- {kind: Service, apiVersion: v1, metadata: {name: web, namespace: other-port}, spec: {selector: {app: web}, ports: [{port: 80}]}}
- {kind: Endpoints, apiVersion: v1, metadata: {name: web, namespace: other-port}, subsets: [{addresses: [{ip: 10.0.0.1}], ports: [{port: 80}]}]}
- {kind: Route, apiVersion: v1, metadata: {name: web, namespace: other-port}, spec: {to: {name: web}}} #! warning NetworkPolicyBlocks: accept no connection
- kind: NetworkPolicy
  apiVersion: networking.k8s.io/v1
  metadata: {name: p0, namespace: other-port}
  spec: {podSelector: {}, ingress: [{ports: [{port: 81, endPort: 90}, {port: 80, protocol: UDP}]}]}

# A range that may hold the router.
- {kind: Service, apiVersion: v1, metadata: {name: web, namespace: by-address}, spec: {selector: {app: web}, ports: [{port: 80}]}}
- {kind: Endpoints, apiVersion: v1, metadata: {name: web, namespace: by-address}, subsets: [{addresses: [{ip: 10.0.0.1}], ports: [{port: 80}]}]}
- {kind: Route, apiVersion: v1, metadata: {name: web, namespace: by-address}, spec: {to: {name: web}}}
- kind: NetworkPolicy
  apiVersion: networking.k8s.io/v1
  metadata: {name: p0, namespace: by-address}
  spec: {podSelector: {}, ingress: [{ports: [{port: 1, endPort: 80}], from: [{ipBlock: {cidr: 10.0.0.0/8}}]}]}

# Other pods, a label that is not known, and egress.
- {kind: Service, apiVersion: v1, metadata: {name: web, namespace: unrelated}, spec: {selector: {app: web}, ports: [{port: 80}]}}
- {kind: Endpoints, apiVersion: v1, metadata: {name: web, namespace: unrelated}, subsets: [{addresses: [{ip: 10.0.0.1}], ports: [{port: 80}]}]}
- {kind: Route, apiVersion: v1, metadata: {name: web, namespace: unrelated}, spec: {to: {name: web}}}
- kind: NetworkPolicy
  apiVersion: networking.k8s.io/v1
  metadata: {name: p0, namespace: unrelated}
  spec: {podSelector: {matchLabels: {app: db}}}
- kind: NetworkPolicy
  apiVersion: networking.k8s.io/v1
  metadata: {name: p1, namespace: unrelated}
  spec: {podSelector: {matchLabels: {tier: x}}}
- kind: NetworkPolicy
  apiVersion: networking.k8s.io/v1
  metadata: {name: p2, namespace: unrelated}
  spec: {podSelector: {}, policyTypes: [Egress]}
