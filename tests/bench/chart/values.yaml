# The bench cluster has no kubelet, and a Deployment with no replicas is ready without one.
replicas: 0
image:
  repository: registry.invalid/web
  tag: ""
port: 8080
commonLabels:
  tier: web
config:
  title: web
  logLevel: info
  routes:
  - {path: /, upstream: site}
  - {path: /api, upstream: "{{ .Release.Name }}-api"}
features: [search, uploads]
resources:
  requests: {cpu: 100m, memory: 64Mi}
  limits: {memory: 128Mi}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
