# The load balancer of a bare-metal OpenShift cluster. Run it on two hosts, with
# keepalived.conf, and point api, api-int and *.apps at their shared address.
#
#   zonerouter --config router.yaml
#
# Three nodes: list the control-plane nodes under http and https too.
# One node:    list that node everywhere.
apiVersion: zonerouter.io/v1
kind: RouterConfig

# The listeners below take ports 80 and 443.
httpPort: off
httpsPort: off
# Only the host that holds the shared address gets traffic.
singleEntry: true
# After SIGTERM, go on serving until keepalived has moved that address.
shutdownDelay: 10s

listeners:
  - name: api
    listen: 6443
    to: [192.0.2.21:6443, 192.0.2.22:6443, 192.0.2.23:6443]
    # The bootstrap node. Remove it, here and below, once the cluster is installed.
    backup: [192.0.2.20:6443]
    # The cluster's CA does not exist before it is installed. Clients still
    # verify the API servers themselves, since their TLS is relayed.
    check: {path: /readyz, https: true, insecureSkipVerify: true, interval: 2s}

  # This port hands out the nodes' secrets: let only the nodes reach it.
  - name: machine-config
    listen: 22623
    to: [192.0.2.21:22623, 192.0.2.22:22623, 192.0.2.23:22623]
    backup: [192.0.2.20:22623]
    check: {path: /healthz, https: true, insecureSkipVerify: true, interval: 2s}

  # The nodes on which the cluster's routers run.
  - name: http
    listen: 80
    to: [192.0.2.31:80, 192.0.2.32:80]
    check: &ready {path: /healthz/ready, port: 1936, interval: 2s}
  - name: https
    listen: 443
    to: [192.0.2.31:443, 192.0.2.32:443]
    check: *ready
