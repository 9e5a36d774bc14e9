# For "zonerouter manifests --under-operator", which adds what to match, the image and
# its arguments. The service CA issues the certificate, and tells the API server of it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zonerouter
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
  annotations:
    service.beta.openshift.io/inject-cabundle: "true"
webhooks:
  - name: swap.zonerouter.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: zonerouter
        namespace: openshift-ingress
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: zonerouter
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: zonerouter
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: zonerouter
spec:
  selector:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
  ports:
    - name: https
      port: 443
      targetPort: https
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: zonerouter
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: zonerouter
      app.kubernetes.io/instance: zonerouter
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: https}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: zonerouter
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: zonerouter
      app.kubernetes.io/instance: zonerouter
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zonerouter
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: zonerouter
      app.kubernetes.io/instance: zonerouter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: zonerouter
        app.kubernetes.io/instance: zonerouter
      annotations:
        openshift.io/required-scc: restricted-v2
    spec:
      serviceAccountName: zonerouter
      # Router pods that are made while it is down are stock ones.
      priorityClassName: system-cluster-critical
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - key: node-role.kubernetes.io/infra
          operator: Exists
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: zonerouter
              app.kubernetes.io/instance: zonerouter
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: webhook
          ports:
            - name: https
              containerPort: 9443
          readinessProbe:
            httpGet: {scheme: HTTPS, path: /healthz, port: https}
            periodSeconds: 5
          resources:
            requests: {cpu: 5m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The binary does not start without its file capability.
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
          volumeMounts:
            - {name: certificate, mountPath: /etc/zonerouter/certificate, readOnly: true}
          terminationMessagePolicy: FallbackToLogsOnError
      volumes:
        - name: certificate
          secret:
            secretName: zonerouter
