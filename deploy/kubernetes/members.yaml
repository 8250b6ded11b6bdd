# Kafka holds all state, so members need no disk and no stable name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hccp
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: hccp}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hccp}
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
          args: [serve, /models/model.hccp, --metrics-host, 0.0.0.0, --metrics-port, "9464", --log-format, json]
          envFrom:
            - configMapRef: {name: hccp}
            - secretRef: {name: hccp, optional: true}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          # The first start compiles the kernels.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
---
# Headless, so that Prometheus finds each member, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: hccp-members
  labels: {app.kubernetes.io/name: hccp}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: hccp}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hccp
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: hccp}
