# Two versions of a program: blue on port 3001, green on port 3002.
#
#   zonerouter --config router.yaml
#   curl http://localhost:8080/
#
# To move traffic, edit the weights in manifests/route.yaml and save the file.
apiVersion: zonerouter.io/v1
kind: RouterConfig

httpPort: 8080
httpsPort: 8443
manifests: [manifests]
