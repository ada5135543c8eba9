{{- $live := lookup "v1" "Secret" .Release.Namespace (include "web.name" .) }}
apiVersion: v1
kind: Secret
{{ include "web.metadata" . }}
data:
  session-key: {{ dig "data" "session-key" (randAlphaNum 32 | b64enc) $live | quote }}
