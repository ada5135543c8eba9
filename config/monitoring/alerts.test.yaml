# Run by hack/test: promtool test rules config/monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
- name: a healthy pair, with a failover and a short failure, is quiet
  interval: 1m
  input_series:
  - {series: 'davit_leader{job="davit", pod="a"}', values: 1x20 0x60}
  - {series: 'davit_leader{job="davit", pod="b"}', values: 0x22 1x58}
  - {series: 'davit_resources{job="davit", kind="App", state="ReconcileSucceeded"}', values: 50x80}
  - {series: 'davit_resources{job="davit", kind="App", state="ReconcileFailed"}', values: _x15 1x10 stale}
  - {series: 'davit_queue_age_seconds{job="davit", kind="App"}', values: 5x80}
  - {series: 'davit_api_requests_total{job="davit", result="refused"}', values: 0+100x80}
  - {series: 'davit_api_requests_total{job="davit", result="throttled"}', values: 0+1x80}
  - {series: 'davit_drifted_apps{job="davit"}', values: 0x80}
  - {series: 'davit_panics_total{job="davit"}', values: 3x80}
  promql_expr_test:
  - {expr: 'count_over_time(ALERTS{alertstate="firing"}[80m])', eval_time: 80m, exp_samples: []}
- name: no controller is scraped
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 6m
    exp_samples: [{labels: '{alertname="DavitNoLeader"}', value: 1}]
- name: one shard has only a standby
  interval: 1m
  input_series:
  - {series: 'davit_leader{job="davit", shard="a"}', values: 1x10}
  - {series: 'davit_leader{job="davit", shard="b"}', values: 0x10}
  promql_expr_test:
  - expr: count by (alertname, shard) (ALERTS{alertstate="firing"})
    eval_time: 6m
    exp_samples: [{labels: '{alertname="DavitNoLeader", shard="b"}', value: 1}]
- name: lasting trouble fires each alert once, though two replicas report it
  interval: 1m
  input_series:
  - {series: 'davit_leader{job="davit", pod="a"}', values: 1x70}
  - {series: 'davit_resources{job="davit", pod="a", kind="App", state="ReconcileFailed"}', values: 2x70}
  - {series: 'davit_resources{job="davit", pod="b", kind="App", state="ReconcileFailed"}', values: 2x70}
  - {series: 'davit_queue_age_seconds{job="davit", kind="App"}', values: 300x70}
  - {series: 'davit_api_requests_total{job="davit", result="success"}', values: 0+10x70}
  - {series: 'davit_api_requests_total{job="davit", result="server_error"}', values: 0+10x70}
  - {series: 'davit_drifted_apps{job="davit"}', values: 1x70}
  - {series: 'davit_panics_total{job="davit"}', values: 0x60 1x10}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 65m
    exp_samples:
    - {labels: '{alertname="DavitResourcesFailing"}', value: 1}
    - {labels: '{alertname="DavitQueueStalled"}', value: 1}
    - {labels: '{alertname="DavitAPIRequestsFailing"}', value: 1}
    - {labels: '{alertname="DavitDriftPersists"}', value: 1}
    - {labels: '{alertname="DavitPanicked"}', value: 1}
  alert_rule_test:
  - alertname: DavitResourcesFailing
    eval_time: 65m
    exp_alerts:
    - exp_labels: {severity: warning, kind: App, state: ReconcileFailed}
      exp_annotations:
        summary: 2 of kind App in ReconcileFailed
        description: "`kubectl get App --all-namespaces` shows each cause."
- name: each install in trouble fires one alert that names it, though its reason changes and two replicas report it
  interval: 1m
  input_series:
  - {series: 'davit_leader{job="davit"}', values: 1x1500}
  - {series: 'davit_install_info{job="davit", namespace="a", name="fine", package="p", ready="True", stalled="False"}', values: 1x1500}
  - {series: 'davit_install_info{job="davit", namespace="a", name="brief", package="p", ready="False", stalled="False"}', values: _x15 1x20 stale}
  - {series: 'davit_install_info{job="davit", pod="x", namespace="a", name="bad", package="p", ready="False", stalled="True"}', values: 1x50}
  - {series: 'davit_install_info{job="davit", pod="y", namespace="a", name="bad", package="p", ready="False", stalled="True"}', values: 1x50}
  - {series: 'davit_install_info{job="davit", namespace="b", name="slow", package="p", ready="False", stalled="False", reason="FetchFailed"}', values: 1x19 stale}
  - {series: 'davit_install_info{job="davit", namespace="b", name="slow", package="p", ready="False", stalled="False", reason="Reconciling"}', values: _x20 1x30}
  - {series: 'davit_install_info{job="davit", namespace="c", name="held", package="p", ready="False", stalled="False", reason="AwaitingApproval"}', values: 1x1500}
  promql_expr_test:
  - expr: count by (alertname, namespace, name) (ALERTS{alertstate="firing"})
    eval_time: 35m
    exp_samples:
    - {labels: '{alertname="DavitInstallStalled", namespace="a", name="bad"}', value: 1}
    - {labels: '{alertname="DavitInstallNotReady", namespace="b", name="slow"}', value: 1}
  - expr: count by (alertname, namespace, name) (ALERTS{alertstate="firing"})
    eval_time: 1445m
    exp_samples: [{labels: '{alertname="DavitInstallAwaitsApproval", namespace="c", name="held"}', value: 1}]
  alert_rule_test:
  - alertname: DavitInstallStalled
    eval_time: 6m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: a, name: bad, package: p}
      exp_annotations:
        summary: Install a/bad has failed, and needs a person
        description: "`davit status bad --namespace a` shows the cause."
