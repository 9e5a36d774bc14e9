# Each router reads its own zone, and the others', from this Service's EndpointSlices.
apiVersion: v1
kind: Service
metadata:
  name: zonerouter-peers
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
    app.kubernetes.io/component: peers
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
  ports:
    - name: metrics
      port: 1936
      targetPort: metrics
---
# openshift-ingress denies everything by default. Clients come from anywhere, and
# a Route may lead anywhere.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: zonerouter
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: zonerouter
      app.kubernetes.io/instance: zonerouter
  policyTypes: [Ingress, Egress]
  ingress: [{}]
  egress: [{}]
