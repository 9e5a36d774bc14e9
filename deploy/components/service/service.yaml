apiVersion: v1
kind: Service
metadata:
  name: zonerouter
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
spec:
  ipFamilyPolicy: PreferDualStack
  selector:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
  ports:
    - name: http
      port: 80
      targetPort: http
    - name: https
      port: 443
      targetPort: https
