apiVersion: apps/v1
kind: Deployment
metadata:
  name: tensorfeed-worker
spec:
  # The autoscaler sets `replicas`.
  selector:
    matchLabels:
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/component: worker
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '9464'
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: tensorfeed
          args: [worker, --data-root, /data, --data-root, /cache]
          env:
            - name: TENSORFEED_HOST
              value: 0.0.0.0
            - name: TENSORFEED_PORT
              value: '5051'
            - name: TENSORFEED_METRICS_PORT
              value: '9464'
            - name: TENSORFEED_LOG_FORMAT
              value: json
            - name: TENSORFEED_TOKEN_FILE
              value: /etc/tensorfeed/token/token
            - name: TENSORFEED_DISPATCHER
              value: tensorfeed-dispatcher:5050
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            # Readers and other workers connect to each worker, and a pod's name is not in DNS.
            - name: TENSORFEED_ADVERTISE
              value: $(POD_IP):5051
            # Whoever holds the token can run any code here. `modules` and `none` allow less.
            - name: TENSORFEED_ALLOW_CODE
              value: inline
          ports:
            - name: grpc
              containerPort: 5051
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
            # The limits decide a job's threads, and how much memory its functions may take.
            requests: { cpu: '4', memory: 8Gi }
            limits: { cpu: '4', memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: token
              mountPath: /etc/tensorfeed/token
              readOnly: true
            # Read-only, to keep caches off it: SQLite's write-ahead log does not work between machines.
            - name: data
              mountPath: /data
              readOnly: true
            - name: cache
              mountPath: /cache
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: token
          secret:
            secretName: tensorfeed-token
            defaultMode: 0440
        # Replace this with the volume that holds your files.
        - name: data
          emptyDir: {}
        # For cache('/cache'). It must be this pod's alone.
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
