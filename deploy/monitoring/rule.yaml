# "zonerouter manifests" fills this with the rules of alerts.yaml, kept to one job.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: zonerouter
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
