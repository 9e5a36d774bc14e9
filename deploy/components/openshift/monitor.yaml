# The ingress operator has already given Prometheus the rights that this takes.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: zonerouter
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
spec:
  jobLabel: app.kubernetes.io/instance
  selector:
    matchLabels:
      app.kubernetes.io/name: zonerouter
      app.kubernetes.io/instance: zonerouter
      app.kubernetes.io/component: peers
  endpoints:
    - port: metrics
      scheme: https
      interval: 30s
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        caFile: /etc/prometheus/configmaps/serving-certs-ca-bundle/service-ca.crt
        serverName: zonerouter-peers.openshift-ingress.svc
