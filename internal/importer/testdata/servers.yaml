apiVersion: zonerouter.io/v1
kind: RouterConfig
clientTimeout: 90s
connectTimeout: 4s
connectionLimit: 900
defaultCertificatePath: /etc/certs/a.pem
tlsMinVersion: TLSv1.3
certificates:
  - name: a
    certificate: {file: /etc/certs/a.pem}
  - name: b
    certificate: {file: /etc/certs/b.crt}
    key: {file: /etc/certs/b.crt.key}
listeners:
  - name: api-6443
    listen: "6443"
    to: [{address: '192.0.2.1:6444', weight: 2}, '[2001:db8::1]:6443']
    backup: ['first.test:6443']
    balance: roundrobin
    timeout: 2h
    check:
      path: /readyz
      interval: 10s
      rise: 3
      fall: 2
      https: true
      insecureSkipVerify: true
  - name: web-443
    listen: 192.0.2.9:443
    protocol: https
    acceptProxy: true
routes:
  - name: web
    host: '*'
    to: ['unix:/run/app.sock']
    balance: source
    annotations:
      haproxy.router.openshift.io/pod-concurrent-connections: "30"
      haproxy.router.openshift.io/set-forwarded-headers: never
      router.openshift.io/cookie_name: WHERE
    listeners: web-443
    requestHeaders: {set: {X-Client: '${remote_addr}'}}
