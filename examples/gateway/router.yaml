# A Gateway and an HTTPRoute, in front of a program on port 3000.
#
#   zonerouter --config router.yaml
#   curl http://localhost:8080/
apiVersion: zonerouter.io/v1
kind: RouterConfig

# The Gateway opens its own port.
httpPort: "off"
httpsPort: "off"
manifests: [manifests]
