apiVersion: route.openshift.io/v1
kind: Route
metadata: {namespace: squatter, name: web}
spec: {host: shop.test, to: {name: web}}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata: {name: no-service}
spec: {host: any.blog.test, wildcardPolicy: Subdomain, to: {name: absent}}
