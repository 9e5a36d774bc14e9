# Every key of the first release. No router is started with this file.
apiVersion: zonerouter.io/v1
kind: RouterConfig

manifests: [routes]
source: standalone

httpPort: 8080
httpsPort: 8443
statsPort: "off"
bindAddress: [127.0.0.1, "::1"]
ipMode: v4v6
proxyProtocol: true
connectionLimit: auto
bindPortsAfterSync: true

zone: a
routerZones: [a, a, b]
singleEntry: true
zonePolicy: local
zoneTolerance: 1.5

labels: shard=a
fields: metadata.name!=skipped
namespaceLabels: team=shop
projectLabels: ""
namespace: ""
routerDomain: apps.test
hostnameTemplate: ${name}-${namespace}.apps.test
overrideHostname: true
overrideDomains: [old.test]
allowedDomains: [shop.test, apps.test]
deniedDomains: [secret.shop.test]
allowWildcardRoutes: true
disableNamespaceOwnershipCheck: true
extendedValidation: false
allowExternalCertificates: false
stockAllowlists: true

name: shard-a
routerCanonicalHostname: router.apps.test
updateStatus: false
serviceNamespace: ingress
podName: router-1
drainOnCordon: true
nodeName: infra-1
watchEndpoints: true
includeUdpEndpoints: true
resyncInterval: 10m
upgradeValidation: false
debugUpgradeValidationForceAddCondition: false
debugUpgradeValidationForceRemoveCondition: true

kubeconfig: kubeconfig
context: a-context
cluster: a-cluster
user: a-user
server: https://api.test:6443
certificateAuthority: ca.crt
tlsServerName: api.test
insecureSkipTlsVerify: true
proxyUrl: {env: PROMISED_SECRET}
disableCompression: true
requestTimeout: 1m
token: {file: secret}
clientCertificate: tls/tls.crt
clientKey: tls/tls.key
username: a-name
password: {env: PROMISED_SECRET}
as: another
asUid: a-uid
asGroup: [a-group]

balance: leastconn
passthroughBalance: roundrobin
healthCheckInterval: 2s
cookieName: session
haproxyConfigManager: true

connectTimeout: 1s
clientTimeout: 1m
serverTimeout: 2m
tunnelTimeout: 1d
clientFinTimeout: 500ms
serverFinTimeout: 600ms
headTimeout: 5s
keepAliveTimeout: 60s
inspectDelay: 2s
shutdownDelay: 1m30s
drainTimeout: 10s

disableHttp2: true
stockAlpn: true
bufferSize: 65536
maxRewriteSize: 4096
setForwardedHeaders: if-none
setDeleteHttpRequestHeader: ["X-A:b:Set", "X-C:Delete"]
setDeleteHttpResponseHeader: ["Server:Delete"]
httpHeaderNameCaseAdjustments: [X-Legacy]
uniqueIdHeader: X-Id
uniqueIdFormat: "%ci:%cp_%rt"
compression: true
compressionTypes: [text/html, application/json]
errorFile503: error.http
errorFile404: error.http
ignoreProbes: true
abortOnClose: true
idleCloseOnResponse: true

defaultCertificate: {file: both.pem}
defaultCertificatePath: both.pem
defaultCertificateDir: tls
defaultDestinationCaPath: ca.crt
tlsStrictSni: true
tlsMinVersion: TLSv1.1
tlsMaxVersion: TLSv1.3
tlsCiphers: old
tlsCipherSuites: TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256
tlsCurves: X25519:P-256
clientAuth: optional
clientCa: ca.crt
clientCrl: ca.crl
clientSubjectFilter: ^/O=Shop/
clientHeaderFilter: false

logLevel: warn
logFormat: json
v: 2
accessLog: "-"
syslogAddress: 127.0.0.1:10514
syslogLevel: info
syslogFacility: local2
syslogMaxLength: 2048
syslogFormat: "%ci %r %ST"
dontLogNull: true
captureHttpRequestHeaders: ["Host:64"]
captureHttpResponseHeaders: ["Location:128"]
captureHttpCookie: session=:32

listenAddr: 127.0.0.1:11936
statsUser: admin
statsPassword: {env: PROMISED_SECRET}
statsUserFile: secret
statsPasswordFile: secret
metricsTlsCertFile: tls/tls.crt
metricsTlsKeyFile: tls/tls.key
metricsTlsMinVersion: VersionTLS12
metricsTlsCiphers: TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256
metricsTlsCurves: X25519
metricsServerThreshold: 100
metricsExported: [2, 4, 17]
metricsRouteHistograms: true

certificates:
  - name: shop
    certificate: {file: tls/tls.crt}
    key: {file: tls/tls.key}

routes:
  - name: cart
    host: shop.test
    path: /cart
    to: ["https://127.0.0.1:3000@a", "https://127.0.0.1:3001@b"]
    backup: ["https://127.0.0.1:3002"]
    balance: roundrobin
    timeout: 90s
    check: {path: /healthz, port: 3100, interval: 2s, https: true, ca: {file: ca.crt}, serverName: health.test}
    annotations: {zonerouter.io/slow-start: 30s}
    termination: edge
    http: redirect
    certificate: shop
    ca: {file: ca.crt}
    serverName: cart.test
  - {host: "*.shop.test", to: ["https://127.0.0.1:3003"], insecureSkipVerify: true, http: none}
  - {host: grpc.shop.test, to: ["h2c://127.0.0.1:3004"], termination: none, http: allow}
  - {host: own.shop.test, to: ["127.0.0.1:3005"], termination: passthrough}

listeners:
  - name: api
    listen: 127.0.0.1:6443
    to: ["127.0.0.1:3006"]
    backup: ["127.0.0.1:3007"]
    balance: source
    timeout: 1h
    check: {path: /readyz, https: true, insecureSkipVerify: true}
    annotations: {zonerouter.io/zone-policy: "off"}
    acceptProxy: true
    sendProxy: v2
  - {listen: "5432", service: "shop/db:5432"}
