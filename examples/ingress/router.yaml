# An Ingress that was written for ingress-nginx, in front of a program on port 3000.
#
#   zonerouter --config router.yaml
#   curl http://localhost:8080/shop/
apiVersion: zonerouter.io/v1
kind: RouterConfig

httpPort: 8080
httpsPort: 8443
ingressClass: [nginx]
manifests: [manifests]
