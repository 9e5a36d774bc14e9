# HTTP and HTTPS in front of a program on port 3000.
#
#   zonerouter --config router.yaml
#   curl http://localhost:8080/
#   curl -k https://localhost:8443/
apiVersion: zonerouter.io/v1
kind: RouterConfig

httpPort: 8080
httpsPort: 8443

routes:
  - host: localhost
    to: [127.0.0.1:3000]
