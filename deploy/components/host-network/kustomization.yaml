# Listens on the Node's own addresses.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet|Deployment}
    patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: zonerouter}
      spec:
        template:
          spec:
            hostNetwork: true
            dnsPolicy: ClusterFirstWithHostNet
            containers:
              - name: router
                ports:
                  - $patch: replace
                  - name: http
                    containerPort: 80
                  - name: https
                    containerPort: 443
                  - name: metrics
                    containerPort: 1936
                env:
                  - name: ROUTER_SERVICE_HTTP_PORT
                    value: "80"
                  - name: ROUTER_SERVICE_HTTPS_PORT
                    value: "443"
