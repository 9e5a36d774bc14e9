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
      - op: add
        path: /spec/template/metadata/annotations
        value: {openshift.io/required-scc: restricted-v2}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: DEFAULT_CERTIFICATE_DIR, value: /etc/zonerouter/default-certificate}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: DEFAULT_DESTINATION_CA_PATH, value: /etc/zonerouter/service-ca/service-ca.crt}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ROUTER_METRICS_TLS_CERT_FILE, value: /etc/zonerouter/metrics-certificate/tls.crt}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ROUTER_METRICS_TLS_KEY_FILE, value: /etc/zonerouter/metrics-certificate/tls.key}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: default-certificate, mountPath: /etc/zonerouter/default-certificate, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: default-certificate, secret: {secretName: router-certs-default}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: service-ca, mountPath: /etc/zonerouter/service-ca, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: service-ca, configMap: {name: service-ca-bundle}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: metrics-certificate, mountPath: /etc/zonerouter/metrics-certificate, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: metrics-certificate, secret: {secretName: zonerouter-metrics}}
