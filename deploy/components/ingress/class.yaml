apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: zonerouter
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
spec:
  controller: zonerouter.io/ingress-controller
