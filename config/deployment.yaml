apiVersion: apps/v1
kind: Deployment
metadata:
  name: davit
  namespace: davit-system
  labels: {app.kubernetes.io/name: davit}
spec:
  # There is no leader election, so two controllers must never run at once.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: davit}
  template:
    metadata:
      labels: {app.kubernetes.io/name: davit}
    spec:
      serviceAccountName: davit
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        # Replace this with your own image. The reserved domain keeps a stranger's image from being pulled instead.
        image: registry.invalid/davit
        command: [davit, controller]
        env:
        - {name: DAVIT_LISTEN, value: "0.0.0.0:8080"}
        - {name: DAVIT_LOG_FORMAT, value: json}
        - name: DAVIT_SYSTEM_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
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
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
