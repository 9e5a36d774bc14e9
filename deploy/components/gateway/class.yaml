apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: zonerouter
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
spec:
  controllerName: zonerouter.io/gateway-controller
