apiVersion: apps/v1
kind: Deployment
{{ include "web.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "web.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "web.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
    spec:
      serviceAccountName: {{ include "web.name" . }}
      containers:
      - name: web
        image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
        ports:
        - {name: http, containerPort: {{ .Values.port }}}
        envFrom:
        - configMapRef: {name: {{ include "web.name" . }}-features}
        - secretRef: {name: {{ include "web.name" . }}}
        readinessProbe:
          httpGet: {path: /ready, port: http}
        resources: {{- toYaml .Values.resources | nindent 10 }}
        securityContext: {{- toYaml .Values.securityContext | nindent 10 }}
        volumeMounts:
        - {name: config, mountPath: /etc/web}
      volumes:
      - name: config
        configMap: {name: {{ include "web.name" . }}}
{{- if .Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "web.metadata" . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "web.selector" . | nindent 6 }}
{{- end }}
