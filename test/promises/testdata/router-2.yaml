# The keys of routes and listeners that the second release added, and its main settings. No router is started with this file.
apiVersion: zonerouter.io/v1
kind: RouterConfig

drainZones: [b]
trustedProxies: [192.0.2.0/24]
stateDir: state
ingressClass: [nginx]
http3: true

listeners:
  - {name: inner, listen: "127.0.0.1:9443", protocol: https}
  - {name: db, listen: "9000", to: ["127.0.0.1:9001"], allow: [10.0.0.0/8, 192.0.2.1], deny: 10.1.0.0/16}

certificates:
  - {name: shop, certificate: {file: tls/tls.crt}, key: {file: tls/tls.key}}

routes:
  - name: app
    host: [a.shop.test, "**.b.shop.test"]
    path: /app
    match: prefix
    rewrite: /
    sendProxy: v2
    to:
      - {address: "127.0.0.1:3000", weight: 3}
      - {address: "127.0.0.1:3001", drained: true}
    check: {path: /ready, host: ready.test, rise: 3, fall: 4}
    bodyLimit: 10m
    rateLimit: {rate: 10/s, burst: 20, header: x-key}
    cors: {origins: ["https://app.test"], methods: [GET], headers: [x-key], expose: [x-id], credentials: true, maxAge: 5s}
    requestHeaders: {set: {x-client: $remote_addr}, delete: [x-debug]}
    responseHeaders: {set: {x-frame-options: deny}, delete: [server]}
    canary: {to: ["127.0.0.1:3002"], header: x-canary, value: new}
    retry: {statuses: [503], retries: 3, backoff: 1s}
    mirror: {to: ["127.0.0.1:3003"], percent: 10}
  - host: api.shop.test
    listeners: inner
    to: ["127.0.0.1:3000"]
    jwt: {issuer: "https://issuer.test", audience: [api], keys: "https://issuer.test/keys", headers: {x-user: sub}}
  - host: admin.shop.test
    to: ["127.0.0.1:3000"]
    basicAuth: {users: {file: users}, realm: Admin}
    maintenance: {message: Back soon, retryAfter: 30s, except: [10.0.0.0/8]}
  - host: wiki.shop.test
    to: ["127.0.0.1:3000"]
    forwardAuth: {url: "http://127.0.0.1:4180/auth", signIn: /start, headers: [x-user], timeout: 2s, cache: 30s}
  - host: old.shop.test
    redirect: {scheme: https, host: shop.test, prefix: /old, status: 308}
  - host: shop.test
    respond: {status: 410, body: Gone, headers: {cache-control: no-store}}
