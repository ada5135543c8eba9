# For the Prometheus Operator.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: davit
  namespace: davit-system
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: davit}
  podTargetLabels: [shard]
  podMetricsEndpoints:
  # Keeps the `namespace` of a kappctrl_ series from being replaced by that of the Pod.
  - {port: http, honorLabels: true}
