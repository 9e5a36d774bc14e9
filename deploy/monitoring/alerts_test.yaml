# promtool test rules alerts_test.yaml
# Each alert is shown quiet at first, and then firing for the one series that is at fault.
rule_files: [alerts.yaml]
tests:
- name: a router goes, and so does something else
  interval: 1m
  input_series:
  - {series: 'up{job="j", instance="r"}', values: 1x4 0x10}
  - {series: 'zonerouter_ready{job="j", instance="r"}', values: 1x4 stale}
  - {series: 'up{job="other", instance="x"}', values: 0x15}
  alert_rule_test:
  - {alertname: ZonerouterDown, eval_time: 6m}
  - alertname: ZonerouterDown
    eval_time: 12m
    exp_alerts:
    - exp_labels: {severity: critical, job: j, instance: r}
      exp_annotations: {summary: "The router r cannot be scraped."}

- name: a router is cut off
  interval: 1m
  input_series:
  - {series: 'zonerouter_cut_off{job="j", instance="r"}', values: 0 1 0 1x5}
  alert_rule_test:
  - {alertname: ZonerouterCutOff, eval_time: 2m}
  - alertname: ZonerouterCutOff
    eval_time: 6m
    exp_alerts:
    - exp_labels: {severity: critical, job: j, instance: r}
      exp_annotations: {summary: "The router r cannot reach most pods. Its own zone may be isolated."}

- name: the watch breaks
  interval: 1m
  input_series:
  - {series: 'zonerouter_watch_stale_seconds{job="j", instance="r"}', values: 0+60x10}
  alert_rule_test:
  - {alertname: ZonerouterWatchBroken, eval_time: 4m}
  - alertname: ZonerouterWatchBroken
    eval_time: 6m
    exp_alerts:
    - exp_labels: {severity: warning, job: j, instance: r}
      exp_annotations: {summary: "The router r has lost the API server, and serves the routes it last saw."}

- name: one zone is lost, and another loses one pod
  interval: 1m
  input_series:
  - {series: 'zonerouter_endpoints{job="j", pod_zone="a", health="up"}', values: 4x2 0x5}
  - {series: 'zonerouter_endpoints{job="j", pod_zone="a", health="unreachable"}', values: 0x2 4x5}
  - {series: 'zonerouter_endpoints{job="j", pod_zone="b", health="up"}', values: 3x8}
  - {series: 'zonerouter_endpoints{job="j", pod_zone="b", health="down"}', values: 1x8}
  alert_rule_test:
  - {alertname: ZonerouterZoneLost, eval_time: 2m}
  - alertname: ZonerouterZoneLost
    eval_time: 6m
    exp_alerts:
    - exp_labels: {severity: warning, job: j, pod_zone: a}
      exp_annotations: {summary: "Most pods in the zone a are out of service."}

- name: pods time out, and clients hang up
  interval: 1m
  input_series:
  - {series: 'zonerouter_requests_total{job="j", code="2xx"}', values: 0+1000x25}
  - {series: 'zonerouter_failures_total{job="j", cause="pod_timeout"}', values: 0x9 0+100x15}
  - {series: 'zonerouter_failures_total{job="j", cause="client_abort"}', values: 0+500x25}
  alert_rule_test:
  - {alertname: ZonerouterPodsFailing, eval_time: 9m}
  - alertname: ZonerouterPodsFailing
    eval_time: 22m
    exp_alerts:
    - exp_labels: {severity: warning, job: j, cause: pod_timeout}
      exp_annotations: {summary: "10% of requests fail with pod_timeout."}

- name: two routes have no pod, and one has clients
  interval: 1m
  input_series:
  - {series: 'zonerouter_route_unavailable{job="j", namespace="shop", route="web"}', values: 1x15}
  - {series: 'zonerouter_route_unavailable{job="j", namespace="shop", route="unused"}', values: 1x15}
  - {series: 'zonerouter_route_failures_total{job="j", namespace="shop", route="web", cause="no_endpoint"}', values: 1+5x15}
  alert_rule_test:
  - {alertname: ZonerouterRouteUnavailable, eval_time: 3m}
  - alertname: ZonerouterRouteUnavailable
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning, job: j, namespace: shop, route: web}
      exp_annotations: {summary: "The route shop/web has clients but no healthy pod."}

- name: two routers refuse one route
  interval: 1m
  input_series:
  - {series: 'zonerouter_route_rejected{job="j", namespace="shop", route="web", instance="r", reason="HostAlreadyClaimed"}', values: 1x20}
  - {series: 'zonerouter_route_rejected{job="j", namespace="shop", route="web", instance="s", reason="HostAlreadyClaimed"}', values: 1x20}
  alert_rule_test:
  - {alertname: ZonerouterRouteRejected, eval_time: 10m}
  - alertname: ZonerouterRouteRejected
    eval_time: 16m
    exp_alerts:
    - exp_labels: {severity: info, job: j, namespace: shop, route: web, reason: HostAlreadyClaimed}
      exp_annotations: {summary: "The route shop/web is refused: HostAlreadyClaimed."}

- name: certificates with 1, 2 and 100 days left
  interval: 1m
  input_series:
  - {series: 'zonerouter_certificate_expiry_timestamp_seconds{job="j"}', values: 86400x20}
  - {series: 'zonerouter_certificate_expiry_timestamp_seconds{job="j", namespace="shop", route="web"}', values: 172800x20}
  - {series: 'zonerouter_certificate_expiry_timestamp_seconds{job="j", namespace="shop", route="fresh"}', values: 8640000x20}
  alert_rule_test:
  - {alertname: ZonerouterCertificateExpiring, eval_time: 10m}
  - alertname: ZonerouterCertificateExpiring
    eval_time: 16m
    exp_alerts:
    - exp_labels: {severity: warning, job: j}
      exp_annotations: {summary: "The default certificate has under 14 days left."}
    - exp_labels: {severity: warning, job: j, namespace: shop, route: web}
      exp_annotations: {summary: "The certificate of shop/web has under 14 days left."}

- name: certificates cannot be obtained, and all routers know it
  interval: 1m
  input_series:
  - {series: 'zonerouter_acme_hosts{job="j", instance="r", state="failing"}', values: 2x80}
  - {series: 'zonerouter_acme_hosts{job="j", instance="s", state="failing"}', values: 2x80}
  - {series: 'zonerouter_acme_hosts{job="k", instance="t", state="valid"}', values: 9x80}
  alert_rule_test:
  - {alertname: ZonerouterCertificateNotObtained, eval_time: 50m}
  - alertname: ZonerouterCertificateNotObtained
    eval_time: 65m
    exp_alerts:
    - exp_labels: {severity: warning, job: j}
      exp_annotations: {summary: "The certificates of 2 hosts cannot be obtained or renewed; zonerouter check says why."}

- name: connections rise, and TLS ones count once
  interval: 1m
  input_series:
  - {series: 'haproxy_max_connections{job="j", instance="r"}', values: 100x20}
  - {series: 'haproxy_frontend_current_sessions{job="j", instance="r", frontend="public_ssl"}', values: 50x9 90x10}
  - {series: 'haproxy_frontend_current_sessions{job="j", instance="r", frontend="fe_sni"}', values: 50x9 90x10}
  alert_rule_test:
  - {alertname: ZonerouterConnectionsNearLimit, eval_time: 9m}
  - alertname: ZonerouterConnectionsNearLimit
    eval_time: 16m
    exp_alerts:
    - exp_labels: {severity: warning, job: j, instance: r}
      exp_annotations: {summary: "The router r is at 90% of its connection limit."}

- name: syslog stops reading
  interval: 1m
  input_series:
  - {series: 'zonerouter_access_log_lines_total{job="j", instance="r", sink="syslog", outcome="written"}', values: 0+100x30}
  - {series: 'zonerouter_access_log_lines_total{job="j", instance="r", sink="syslog", outcome="dropped"}', values: 0x12 0+10x18}
  alert_rule_test:
  - {alertname: ZonerouterAccessLogDropping, eval_time: 12m}
  - alertname: ZonerouterAccessLogDropping
    eval_time: 28m
    exp_alerts:
    - exp_labels: {severity: warning, job: j, instance: r, sink: syslog}
      exp_annotations: {summary: "The router r is dropping lines of its syslog access log."}

- name: the state cannot be saved
  interval: 1m
  input_series:
  - {series: 'zonerouter_state_save_failing{job="j", instance="r"}', values: 0x20 1x30}
  alert_rule_test:
  - {alertname: ZonerouterStateNotSaved, eval_time: 19m}
  - alertname: ZonerouterStateNotSaved
    eval_time: 39m
    exp_alerts:
    - exp_labels: {severity: warning, job: j, instance: r}
      exp_annotations: {summary: "The router r cannot save its state, so it could not restart without the API server."}

- name: an upgrade fails
  interval: 1m
  input_series:
  - {series: 'zonerouter_upgrade_failed{job="j", instance="r"}', values: 0x20 1x30}
  alert_rule_test:
  - {alertname: ZonerouterUpgradeFailed, eval_time: 19m}
  - alertname: ZonerouterUpgradeFailed
    eval_time: 29m
    exp_alerts:
    - exp_labels: {severity: warning, job: j, instance: r}
      exp_annotations: {summary: "The last upgrade of r failed. It still runs the old binary and settings."}

- name: memory runs short
  interval: 1m
  input_series:
  - {series: 'zonerouter_memory_pressure{job="j", instance="r"}', values: 0x20 1x30}
  alert_rule_test:
  - {alertname: ZonerouterMemoryPressure, eval_time: 19m}
  - alertname: ZonerouterMemoryPressure
    eval_time: 39m
    exp_alerts:
    - exp_labels: {severity: info, job: j, instance: r}
      exp_annotations: {summary: "Traffic takes over half of the memory budget of r, so its buffers are kept small. Give it more memory."}

- name: idle connections are closed
  interval: 1m
  input_series:
  - {series: 'zonerouter_overload_actions_total{job="j", instance="r", resource="memory", action="close_idle"}', values: 0x20 10+10x30}
  alert_rule_test:
  - {alertname: ZonerouterClosingIdleConnections, eval_time: 19m}
  - alertname: ZonerouterClosingIdleConnections
    eval_time: 39m
    exp_alerts:
    - exp_labels: {severity: info, job: j, instance: r, resource: memory, action: close_idle}
      exp_annotations: {summary: "The router r is short of memory, and closes idle connections."}

- name: stalled transfers are reset
  interval: 1m
  input_series:
  - {series: 'zonerouter_overload_actions_total{job="j", instance="r", resource="memory", action="reset_stalled"}', values: 0x20 10+10x30}
  alert_rule_test:
  - {alertname: ZonerouterResettingStalledTransfers, eval_time: 19m}
  - alertname: ZonerouterResettingStalledTransfers
    eval_time: 29m
    exp_alerts:
    - exp_labels: {severity: warning, job: j, instance: r, resource: memory, action: reset_stalled}
      exp_annotations: {summary: "The router r is short of memory, and resets stalled transfers. Its log names the route and the client."}

- name: work is refused
  interval: 1m
  input_series:
  - {series: 'zonerouter_overload_actions_total{job="j", instance="r", resource="memory", action="refuse"}', values: 0x20 10+10x30}
  alert_rule_test:
  - {alertname: ZonerouterRefusingWork, eval_time: 19m}
  - alertname: ZonerouterRefusingWork
    eval_time: 26m
    exp_alerts:
    - exp_labels: {severity: critical, job: j, instance: r, resource: memory, action: refuse}
      exp_annotations: {summary: "The router r is short of memory, and refuses or resets the work of routes beyond their share. Its log names the heaviest."}

- name: a namespace reaches its limit
  interval: 1m
  input_series:
  - {series: 'zonerouter_namespace_limit_refusals_total{job="j", instance="r", limit="requests"}', values: 0x20 10+10x30}
  alert_rule_test:
  - {alertname: ZonerouterNamespaceAtLimit, eval_time: 19m}
  - alertname: ZonerouterNamespaceAtLimit
    eval_time: 34m
    exp_alerts:
    - exp_labels: {severity: info, job: j, instance: r, limit: requests}
      exp_annotations: {summary: "On r, a namespace is at its limit of requests. See the cause namespace_limit."}

- name: a pod sends more than its response
  interval: 1m
  input_series:
  - {series: 'zonerouter_surplus_responses_total{job="j", instance="r"}', values: 0x5 1x5}
  alert_rule_test:
  - {alertname: ZonerouterSurplusResponses, eval_time: 4m}
  - alertname: ZonerouterSurplusResponses
    eval_time: 8m
    exp_alerts:
    - exp_labels: {severity: warning, job: j, instance: r}
      exp_annotations: {summary: "A pod has sent r more than its response. The router's log names the service, whose connections clients no longer share."}

- name: an edit is refused
  interval: 1m
  input_series:
  - {series: 'zonerouter_input_errors{job="j", instance="r", serving="nothing"}', values: 0x20}
  - {series: 'zonerouter_input_errors{job="j", instance="r", serving="last_good"}', values: 0x5 1x15}
  alert_rule_test:
  - {alertname: ZonerouterInputRefused, eval_time: 9m}
  - alertname: ZonerouterInputRefused
    eval_time: 12m
    exp_alerts:
    - exp_labels: {severity: warning, job: j, instance: r}
      exp_annotations: {summary: "The router r refuses part of its files, and would lack that after a restart. Its status page says why."}
