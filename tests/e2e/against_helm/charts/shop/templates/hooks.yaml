{{- range $event := list "pre-install" "post-install" "pre-upgrade" "post-upgrade" "pre-rollback" "post-rollback" "pre-delete" "post-delete" "test" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $event }}
  annotations: {helm.sh/hook: {{ $event }}}
data: {version: "{{ $.Chart.Version }}"}
{{- end }}
