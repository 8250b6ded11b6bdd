# The page for operators. Put your own Ingress, with TLS, before its Service.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hccp-console
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: hccp-console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hccp-console}
    spec:
      terminationGracePeriodSeconds: 30
      # Service links would set HCCP_* variables, which hccp reads as options.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: hccp
          image: hccp-plant
          args: [console, --host, 0.0.0.0, --port, "8464"]
          envFrom:
            - configMapRef: {name: hccp}
            - configMapRef: {name: hccp-console}
            - secretRef: {name: hccp, optional: true}
            - secretRef: {name: hccp-console}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: http, containerPort: 8464}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          # It stays ready without Kafka, in order to say that Kafka is away.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
---
apiVersion: v1
kind: Service
metadata:
  name: hccp-console
  labels: {app.kubernetes.io/name: hccp-console}
spec:
  selector: {app.kubernetes.io/name: hccp-console}
  ports:
    - {name: http, port: 8464, targetPort: http}
