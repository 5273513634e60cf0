# Not headless: its address outlasts the pod, so workers and readers find a new pod without waiting for DNS.
apiVersion: v1
kind: Service
metadata:
  name: tensorfeed-dispatcher
spec:
  selector:
    app.kubernetes.io/component: dispatcher
  ports:
    - name: grpc
      port: 5050
      targetPort: grpc
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: state-tensorfeed-dispatcher-0
spec:
  # This keeps a dispatcher on another node out of the work directory, and the directory's lock one on the same node.
  # With ReadWriteOncePod, a pod on a lost node would hold the claim for ever.
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 10Gi }
---
# Not a StatefulSet, which replaces no pod until its node confirms that it has ended.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tensorfeed-dispatcher
spec:
  # A service has exactly one dispatcher.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/component: dispatcher
  template:
    metadata:
      labels:
        app.kubernetes.io/component: dispatcher
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '9464'
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # By default a pod stays on a lost node for five minutes.
      tolerations:
        - { key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30 }
        - { key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30 }
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: dispatcher
          image: tensorfeed
          args: [dispatcher]
          env:
            - name: TENSORFEED_HOST
              value: 0.0.0.0
            - name: TENSORFEED_PORT
              value: '5050'
            - name: TENSORFEED_METRICS_PORT
              value: '9464'
            - name: TENSORFEED_LOG_FORMAT
              value: json
            - name: TENSORFEED_TOKEN_FILE
              value: /etc/tensorfeed/token/token
            - name: TENSORFEED_WORK_DIR
              value: /var/lib/tensorfeed/work
          ports:
            - name: grpc
              containerPort: 5050
            - name: metrics
              containerPort: 9464
          startupProbe:
            httpGet: { path: /livez, port: metrics }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            # It holds the constants of the datasets in use.
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: token
              mountPath: /etc/tensorfeed/token
              readOnly: true
            - name: state
              mountPath: /var/lib/tensorfeed
      volumes:
        - name: token
          secret:
            secretName: tensorfeed-token
            defaultMode: 0440
        - name: state
          persistentVolumeClaim:
            claimName: state-tensorfeed-dispatcher-0
