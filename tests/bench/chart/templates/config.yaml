apiVersion: v1
kind: ConfigMap
{{ include "web.metadata" . }}
data:
  config.yaml: | {{- tpl (toYaml .Values.config) . | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "web.name" . }}-features
  labels: {{- include "web.labels" . | nindent 4 }}
data:
  {{- range .Values.features }}
  FEATURE_{{ upper . }}: "true"
  {{- end }}
