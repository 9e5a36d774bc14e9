# The balancer in front of the three routers of zone.yaml.
#
#   zonerouter --config front.yaml
apiVersion: zonerouter.io/v1
kind: RouterConfig

# The listeners below take ports 80 and 443.
httpPort: off
httpsPort: off

listeners:
  - name: http
    listen: 10.0.0.10:80
    to: [10.0.1.10:80@a, 10.0.2.10:80@b, 10.0.3.10:80@c]
    sendProxy: v2 # The routers then know each client's address.
    check: &ready {path: /healthz/ready, port: 1936, interval: 500ms}
  - name: https
    listen: 10.0.0.10:443
    to: [10.0.1.10:443@a, 10.0.2.10:443@b, 10.0.3.10:443@c]
    sendProxy: v2
    check: *ready
