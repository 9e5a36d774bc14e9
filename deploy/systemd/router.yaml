# Routes, listeners and certificates apply when this file is saved. The keys are
# described in /usr/share/doc/zonerouter/docs/standalone.md and settings.md.
#
#   zonerouter check --config /etc/zonerouter/router.yaml
#   systemctl enable --now zonerouter
apiVersion: zonerouter.io/v1
kind: RouterConfig

# Never look for a cluster, even with no routes.
source: standalone

# accessLog: /var/log/zonerouter/access.log

# Key files must be readable by the group zonerouter.
# certificates:
#   - name: shop
#     certificate: {file: shop.crt}
#     key: {file: shop.key}

# Any client can ask for any host, so nothing is published until you say so.
# routes:
#   - host: shop.example.com
#     to: [127.0.0.1:3000]
#     certificate: shop
#     http: redirect
