apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: zonerouter
  namespace: openshift-ingress
  labels:
    app.kubernetes.io/name: zonerouter
    app.kubernetes.io/instance: zonerouter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: zonerouter
      app.kubernetes.io/instance: zonerouter
  # A load balancer must have found the new router before the next one goes.
  minReadySeconds: 30
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: zonerouter
        app.kubernetes.io/instance: zonerouter
    spec:
      serviceAccountName: router
      priorityClassName: system-cluster-critical
      # The shutdown delay of 45 s, the drain of 30 s, and a margin.
      terminationGracePeriodSeconds: 90
      # A Service's variables could be taken for settings.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: router
          # No image is published. "make push" puts this one in your registry.
          image: localhost/zonerouter:dev
          ports:
            - name: http
              containerPort: 8080
            - name: https
              containerPort: 8443
            - name: metrics
              containerPort: 1936
          env:
            # The component host-network finds these two by their place.
            - name: ROUTER_SERVICE_HTTP_PORT
              value: "8080"
            - name: ROUTER_SERVICE_HTTPS_PORT
              value: "8443"
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: ROUTER_SERVICE_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: ROUTER_SERVICE_NAME
              value: zonerouter
            - name: ROUTER_IP_V4_V6_MODE
              value: v4v6
            - name: ZONEROUTER_STATE_DIR
              value: /var/lib/zonerouter
          volumeMounts:
            - name: state
              mountPath: /var/lib/zonerouter
          startupProbe:
            # Not readiness, which a router on a cordoned Node may never reach.
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet:
              path: /healthz/ready
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          # No limits: a throttled or killed router fails every route at once.
          resources:
            requests:
              cpu: 200m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # The binary carries this capability, and Linux will not start it
              # where that is out of bounds, whatever the ports.
              add: [NET_BIND_SERVICE]
          terminationMessagePolicy: FallbackToLogsOnError
      volumes:
        - name: state
          emptyDir: {}
