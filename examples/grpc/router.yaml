# Two gRPC servers that speak HTTP/2 in clear. Each call is balanced, however
# few connections the clients open. Clients dial localhost:8443 with TLS, or
# localhost:8080 without.
#
#   zonerouter --config router.yaml
apiVersion: zonerouter.io/v1
kind: RouterConfig

httpPort: 8080
httpsPort: 8443

routes:
  - host: localhost
    to: [h2c://127.0.0.1:50051, h2c://127.0.0.1:50052]
    balance: roundrobin
    timeout: 1h # How long a stream may stay silent.
    annotations:
      haproxy.router.openshift.io/disable_cookies: true
