apiVersion: v1
kind: ServiceAccount
{{ include "web.metadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "web.metadata" . }}
rules:
- {apiGroups: [""], resources: [configmaps], verbs: [get, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "web.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "web.name" . }}}
subjects:
- {kind: ServiceAccount, name: {{ include "web.name" . }}, namespace: {{ .Release.Namespace }}}
