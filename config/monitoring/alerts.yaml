# Prometheus alert rules. They expect the scrape job to be named `davit`. See docs/metrics.md.
groups:
- name: davit
  rules:
  - alert: DavitNoLeader
    expr: max by (job, shard) (davit_leader{job="davit"}) == 0 or absent(davit_leader{job="davit"})
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No davit controller is reconciling
      description: Nothing is installed, upgraded or repaired. Check the Pods, their /readyz and the Lease.
  - alert: DavitResourcesFailing
    expr: max by (shard, kind, state) (davit_resources{job="davit", state=~"ReconcileFailed|DeleteFailed"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} of kind {{ $labels.kind }} in {{ $labels.state }}"
      description: "`kubectl get {{ $labels.kind }} --all-namespaces` shows each cause."
  - alert: DavitInstallStalled
    expr: max by (namespace, name, package) (davit_install_info{job="davit", stalled="True"})
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Install {{ $labels.namespace }}/{{ $labels.name }} has failed, and needs a person
      description: "`davit status {{ $labels.name }} --namespace {{ $labels.namespace }}` shows the cause."
  - alert: DavitInstallNotReady
    expr: |
      max by (namespace, name, package) (
        davit_install_info{job="davit", ready!="True", stalled!="True", reason!="AwaitingApproval"})
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Install {{ $labels.namespace }}/{{ $labels.name }} has not been ready for 30 minutes
      description: "`davit status {{ $labels.name }} --namespace {{ $labels.namespace }}` shows what it waits for."
  - alert: DavitInstallAwaitsApproval
    expr: max by (namespace, name, package) (davit_install_info{job="davit", reason="AwaitingApproval"})
    for: 1d
    labels: {severity: info}
    annotations:
      summary: A change to install {{ $labels.namespace }}/{{ $labels.name }} has awaited approval for a day
      description: "`davit approve {{ $labels.name }} --namespace {{ $labels.namespace }}` shows it, and asks."
  - alert: DavitQueueStalled
    expr: max by (shard, kind) (davit_queue_age_seconds{job="davit"}) > 120
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Work of kind {{ $labels.kind }} waits over two minutes for a permit
      description: Raise --concurrency or the sync periods, or add a shard.
  - alert: DavitAPIRequestsFailing
    expr: |
      sum by (shard) (rate(davit_api_requests_total{job="davit", result=~"no_answer|throttled|server_error"}[10m]))
        / sum by (shard) (rate(davit_api_requests_total{job="davit"}[10m])) > 0.2
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value | humanizePercentage }} of davit's API requests fail"
      description: An API server or a webhook is down, or priority and fairness throttles davit.
  - alert: DavitDriftPersists
    expr: max by (shard) (davit_drifted_apps{job="davit"}) > 0
    for: 1h
    labels: {severity: info}
    annotations:
      summary: "{{ $value }} Apps differ from what was deployed"
      description: The condition Drifted of each says what changed, and why it is not repaired.
  - alert: DavitPanicked
    expr: sum by (shard) (increase(davit_panics_total{job="davit"}[15m])) > 0
    labels: {severity: warning}
    annotations:
      summary: A reconcile panicked
      description: This is a bug in davit. The log names the resource, which is tried again every 30 s.
