# The router of one zone. All three share this file.
#
#   zonerouter --config zone.yaml --zone a --bind-address 10.0.1.10
#   zonerouter --config zone.yaml --zone b --bind-address 10.0.2.10
#   zonerouter --config zone.yaml --zone c --bind-address 10.0.3.10
apiVersion: zonerouter.io/v1
kind: RouterConfig

routerZones: [a, b, c]
# Whoever can reach ports 80 and 443 can then claim any address, so let only
# the balancer of front.yaml reach them.
proxyProtocol: true
# After SIGTERM, go on serving until the balancer's checks have noticed.
shutdownDelay: 5s

routes:
  - host: shop.test
    to: [10.0.1.20:3000@a, 10.0.2.20:3000@b, 10.0.3.20:3000@c]
    check: {path: /healthz}
    annotations:
      # A cookie would hold a client to its server, whichever zone it enters by.
      haproxy.router.openshift.io/disable_cookies: true
