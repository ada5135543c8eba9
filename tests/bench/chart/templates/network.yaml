apiVersion: v1
kind: Service
{{ include "web.metadata" . }}
spec:
  selector: {{- include "web.selector" . | nindent 4 }}
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "web.metadata" . }}
spec:
  podSelector:
    matchLabels: {{- include "web.selector" . | nindent 6 }}
  ingress:
  - ports: [{port: {{ .Values.port }}}]
