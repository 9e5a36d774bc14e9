# No image is published. "make push IMAGE=..." puts one in your registry.
image: localhost/zonerouter:dev

ingress:
  # Adds an IngressClass with the release's name, and the right to read every Secret.
  enabled: true
  # Further classes to take over, such as [nginx].
  classes: []
  # Makes the release's class the cluster's default.
  default: false

acme:
  # Obtains certificates for the objects with zonerouter.io/acme, and accepts the CA's terms.
  # Adds the right to write Secrets in the release's namespace.
  enabled: false
  email: ""
  # By default Let's Encrypt's.
  directory: ""

gateway:
  # Adds a GatewayClass, and the right to read every Secret. The cluster must have Gateway API's CRDs.
  enabled: false

# Lets namespaces serve different paths of one host, as ingress-nginx does.
shareHosts: false

# A TLS Secret in the release's namespace, for hosts without a certificate.
defaultCertificate: ""

# A DaemonSet on ports 80 and 443 of each Node, instead of a Deployment behind a load balancer.
hostNetwork: false

# Serves HTTP/3 too, and opens port 443 for UDP.
http3: false

# Two for each of three zones.
replicas: 6

service:
  annotations: {}
  # Laid over the Service's spec, such as {type: NodePort}.
  spec: {}

# Laid over the router's resources, and over its pod's annotations and spec, such as {tolerations: [...]}.
resources: {}
podAnnotations: {}
podSpec: {}

# Any variable of docs/settings.md, such as {ROUTER_USE_PROXY_PROTOCOL: true}.
env: {}
