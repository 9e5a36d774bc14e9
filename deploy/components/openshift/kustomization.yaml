# Runs beside the stock router, in its namespace and as its account, which the
# RoleBindings for externalCertificate name. Both belong to the ingress operator and
# are left out, so that uninstalling cannot delete them.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - monitor.yaml
patches:
  - target: {kind: Service, name: zonerouter-peers}
    patch: |
      apiVersion: v1
      kind: Service
      metadata:
        name: zonerouter-peers
        annotations:
          service.beta.openshift.io/serving-cert-secret-name: zonerouter-metrics
  - target: {kind: DaemonSet|Deployment}
    patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: zonerouter}
      spec:
        template:
          metadata:
            annotations:
              openshift.io/required-scc: restricted-v2
          spec:
            containers:
              - name: router
                env:
                  - name: DEFAULT_CERTIFICATE_DIR
                    value: /etc/zonerouter/default-certificate
                  - name: DEFAULT_DESTINATION_CA_PATH
                    value: /etc/zonerouter/service-ca/service-ca.crt
                  - name: ROUTER_METRICS_TLS_CERT_FILE
                    value: /etc/zonerouter/metrics-certificate/tls.crt
                  - name: ROUTER_METRICS_TLS_KEY_FILE
                    value: /etc/zonerouter/metrics-certificate/tls.key
                volumeMounts:
                  - name: default-certificate
                    mountPath: /etc/zonerouter/default-certificate
                    readOnly: true
                  - name: service-ca
                    mountPath: /etc/zonerouter/service-ca
                    readOnly: true
                  - name: metrics-certificate
                    mountPath: /etc/zonerouter/metrics-certificate
                    readOnly: true
            volumes:
              - name: default-certificate
                secret:
                  secretName: router-certs-default
              - name: service-ca
                configMap:
                  name: service-ca-bundle
              - name: metrics-certificate
                secret:
                  secretName: zonerouter-metrics
