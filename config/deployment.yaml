apiVersion: apps/v1
kind: Deployment
metadata:
  name: davit
  namespace: davit-system
  labels: {app.kubernetes.io/name: davit}
spec:
  # One leads, and one stands by.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: davit}
  template:
    metadata:
      labels: {app.kubernetes.io/name: davit}
    spec:
      serviceAccountName: davit
      securityContext:
        # The user is the image's, 65532, or the one that OpenShift assigns. It refuses a Pod that names its own.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: davit}
      volumes:
      # helm, cue and ssh get their private directories here. In memory, as those can hold values and keys.
      - name: scratch
        emptyDir: {medium: Memory, sizeLimit: 512Mi}
      containers:
      - name: controller
        # Replace this with your own image. The reserved domain keeps a stranger's image from being pulled instead.
        image: registry.invalid/davit
        command: [davit, controller]
        env:
        - {name: DAVIT_LISTEN, value: "0.0.0.0:8080"}
        - {name: DAVIT_LOG_FORMAT, value: json}
        - {name: DAVIT_LEADER_ELECT, value: "true"}
        - name: DAVIT_SYSTEM_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        volumeMounts:
        - {name: scratch, mountPath: /tmp}
        ports:
        - {name: http, containerPort: 8080}
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 5
        resources:
          requests: {cpu: 50m, memory: 128Mi}
          # Fetching and rendering keep to three quarters of this. With less, the largest packages are refused.
          limits: {memory: 2Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
# For the push endpoint, which is off until the Secret davit-push exists. From outside, route only /push/ here.
apiVersion: v1
kind: Service
metadata:
  name: davit-push
  namespace: davit-system
  labels: {app.kubernetes.io/name: davit}
spec:
  selector: {app.kubernetes.io/name: davit}
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: davit
  namespace: davit-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: davit}
