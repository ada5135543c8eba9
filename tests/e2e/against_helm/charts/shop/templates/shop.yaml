apiVersion: v1
kind: ConfigMap
metadata: {name: release}
data:
  revision: "{{ .Release.Revision }}"
  event: {{ ternary "install" "upgrade" .Release.IsInstall }}
  isUpgrade: "{{ .Release.IsUpgrade }}"
  names: {{ .Release.Namespace }}/{{ .Release.Name }}/{{ .Release.Service }}/{{ .Chart.Version }}
  kubernetes: {{ .Capabilities.KubeVersion.Version }}
  servesShelves: "{{ .Capabilities.APIVersions.Has "shop.example.com/v1/Shelf" }}"
  servesDeployments: "{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }}"
  settings: {{ toJson .Values.settings | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
      annotations: {revision: "{{ .Release.Revision }}"}
    spec:
      containers:
      - name: shop
        image: shop:{{ .Chart.Version }}
        {{- if .Values.legacy }}
        env: [{name: LEGACY, value: "1"}]
        {{- end }}
---
# It selects Pods that an operator would make.
apiVersion: v1
kind: Service
metadata: {name: shelves}
spec:
  selector: {app: shelf}
  ports: [{port: 80}]
---
apiVersion: shop.example.com/v1
kind: Shelf
metadata: {name: front}
spec: {version: "{{ .Chart.Version }}"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: stock
  annotations: {helm.sh/resource-policy: keep}
{{- if .Values.legacy }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: legacy}
{{- end }}
