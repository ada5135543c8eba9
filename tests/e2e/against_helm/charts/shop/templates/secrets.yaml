{{- $before := lookup "v1" "Secret" .Release.Namespace "database" }}
apiVersion: v1
kind: Secret
metadata: {name: database}
data:
  password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $before }}
---
{{- $token := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: session}
stringData: {token: {{ $token | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: session}
data: {checksum: {{ sha256sum $token | quote }}}
