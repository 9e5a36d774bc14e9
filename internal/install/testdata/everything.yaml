apiVersion: operator.openshift.io/v1
kind: IngressController
metadata:
  name: partners
  namespace: openshift-ingress-operator
  annotations:
    ingress.operator.openshift.io/default-enable-http2: "true"
    ingress.operator.openshift.io/hard-stop-after: 1h
spec:
  domain: partners.example.com
  replicas: 4
  defaultCertificate: {name: partners-wildcard}
  httpErrorCodePages: {name: our-pages}
  endpointPublishingStrategy:
    type: LoadBalancerService
    loadBalancer:
      scope: Internal
      dnsManagementPolicy: Managed
      allowedSourceRanges: [192.0.2.0/24]
      providerParameters:
        type: AWS
        aws:
          type: NLB
          networkLoadBalancer:
            subnets: {ids: [subnet-0123456789abcdef0], names: [edge-b]}
  routeSelector:
    matchLabels: {shard: partners}
  namespaceSelector:
    matchExpressions: [{key: tier, operator: NotIn, values: [dev, test]}]
  nodePlacement:
    nodeSelector:
      matchLabels: {edge: "on"}
      matchExpressions: [{key: spot, operator: DoesNotExist}]
    tolerations: [{key: edge, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]
  tlsSecurityProfile:
    type: Custom
    custom:
      ciphers: [ECDHE-RSA-AES256-GCM-SHA384, TLS_AES_128_GCM_SHA256]
      minTLSVersion: VersionTLS10
  clientTLS:
    clientCertificatePolicy: Required
    clientCA: {name: partner-cas}
    allowedSubjectPatterns: ["^/CN=a$", "/O=Acme"]
  routeAdmission: {namespaceOwnership: InterNamespaceAllowed, wildcardPolicy: WildcardsAllowed}
  logging:
    access:
      destination:
        type: Syslog
        syslog: {address: "2001:db8::1", port: 10514, facility: local2, maxLength: 4096}
      httpLogFormat: '%ci "%r" %ST'
      httpCaptureHeaders:
        request: [{name: Host, maxLength: 90}, {name: Referer, maxLength: 50}]
        response: [{name: Location, maxLength: 70}]
      httpCaptureCookies: [{matchType: Exact, name: session, maxLength: 40}]
      logEmptyRequests: Ignore
  httpHeaders:
    forwardedHeaderPolicy: IfNone
    uniqueId: {name: X-Request-Id}
    headerNameCaseAdjustments: [Host, X-Forwarded-For]
    actions:
      request: [{name: X-Debug, action: {type: Delete}}]
      response: [{name: Content-Security-Policy, action: {type: Set, set: {value: "img-src data:, 'self'"}}}]
  httpCompression:
    mimeTypes: [text/html, text/css; charset=utf-8]
  httpEmptyRequestsPolicy: Ignore
  idleConnectionTerminationPolicy: Deferred
  closedClientConnectionPolicy: Abort
  tuningOptions:
    headerBufferBytes: 65536
    headerBufferMaxRewriteBytes: 4096
    maxConnections: -1
    threadCount: 8
    reloadInterval: 10s
    connectTimeout: 1500ms
    clientTimeout: 1m30s
    clientFinTimeout: 2s
    serverTimeout: 2m
    serverFinTimeout: 3s
    tunnelTimeout: 2h
    httpKeepAliveTimeout: 45s
    tlsInspectDelay: 4s
    healthCheckInterval: 7s
  unsupportedConfigOverrides:
    loadBalancingAlgorithm: leastconn
    dynamicConfigManager: "true"
    mutualTLSHeaderFilter: "false"
    localWithFallback: "false"
