# batchd beside an application, which publishes to the embedded server at nats://127.0.0.1:4222.
#
#   kubectl create configmap batchd-jobs --from-file=jobs/
#   kubectl create secret generic batchd --from-literal=http-token=… --from-literal=database-url=…
#   kubectl apply -f sidecar.yaml
#
# Each pod has its own streams and state. For replicas that share the work, see docs/cluster.md.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop
spec:
  serviceName: shop
  replicas: 1
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      # The application's time to stop, plus batchd's --grace of 20 s.
      terminationGracePeriodSeconds: 60
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
      initContainers:
        # A sidecar (Kubernetes 1.29 or later): it starts before the application, and stops after it.
        - name: batchd
          restartPolicy: Always
          image: batchd
          args: [serve, /jobs]
          env:
            # Probes come to the pod's address, where the page needs a token.
            - {name: BATCHD_HTTP, value: "0.0.0.0:8420"}
            - name: BATCHD_HTTP_TOKEN
              valueFrom: {secretKeyRef: {name: batchd, key: http-token}}
            - name: DATABASE_URL
              valueFrom: {secretKeyRef: {name: batchd, key: database-url}}
          ports:
            - {name: batchd, containerPort: 8420}
          # Ready means that the jobs' streams exist, so the application can publish from its first moment.
          startupProbe:
            httpGet: {path: /readyz, port: batchd}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /readyz, port: batchd}
          livenessProbe:
            httpGet: {path: /healthz, port: batchd}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: jobs, mountPath: /jobs, readOnly: true}
      containers:
        - name: shop
          image: shop
          env:
            - {name: NATS_URL, value: "nats://127.0.0.1:4222"}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: jobs, configMap: {name: batchd-jobs}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
