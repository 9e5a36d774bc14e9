# Prometheus rules. docs/observability.md shows how to load them.
#
# Where the target has a namespace too, as behind a ServiceMonitor, Prometheus renames a
# route's to exported_namespace. Each label_replace gives it its name back.
#
# Every alert must keep the label job, by which "zonerouter manifests" selects its router.
groups:
- name: zonerouter
  rules:
  - alert: ZonerouterDown
    # Whatever was a zonerouter lately, so that no job name is assumed.
    expr: up == 0 and on (job, instance) last_over_time(zonerouter_ready[6h])
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The router {{ $labels.instance }} cannot be scraped.

  - alert: ZonerouterCutOff
    expr: zonerouter_cut_off == 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The router {{ $labels.instance }} cannot reach most pods. Its own zone may be isolated.

  - alert: ZonerouterWatchBroken
    expr: zonerouter_watch_stale_seconds > 300
    labels: {severity: warning}
    annotations:
      summary: The router {{ $labels.instance }} has lost the API server, and serves the routes it last saw.

  - alert: ZonerouterZoneLost
    expr: |
      sum by (job, pod_zone) (zonerouter_endpoints{health=~"ejected|down|unreachable", pod_zone!=""})
        / sum by (job, pod_zone) (zonerouter_endpoints) > 0.5
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: Most pods in the zone {{ $labels.pod_zone }} are out of service.

  - alert: ZonerouterPodsFailing
    # A pod's own 5xx is no failure here, and neither is what a client does.
    expr: |
      sum by (job, cause) (rate(zonerouter_failures_total{cause=~"no_endpoint|queue_timeout|connect_failed|pod_.*|bad_response"}[5m]))
        / on (job) group_left sum by (job) (rate(zonerouter_requests_total[5m])) > 0.05
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value | humanizePercentage }} of requests fail with {{ $labels.cause }}."

  - alert: ZonerouterRouteUnavailable
    # Only while somebody asks for it: a route that is scaled to zero may be meant so.
    expr: |
      max by (job, namespace, route) (label_replace(zonerouter_route_unavailable, "namespace", "$1", "exported_namespace", "(.+)"))
        and sum by (job, namespace, route) (label_replace(rate(zonerouter_route_failures_total[5m]), "namespace", "$1", "exported_namespace", "(.+)")) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The route {{ $labels.namespace }}/{{ $labels.route }} has clients but no healthy pod.

  - alert: ZonerouterRouteRejected
    expr: max by (job, namespace, route, reason) (label_replace(zonerouter_route_rejected, "namespace", "$1", "exported_namespace", "(.+)"))
    for: 15m
    labels: {severity: info}
    annotations:
      summary: "The route {{ $labels.namespace }}/{{ $labels.route }} is refused: {{ $labels.reason }}."

  - alert: ZonerouterInputRefused
    expr: sum by (job, instance) (zonerouter_input_errors) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The router {{ $labels.instance }} refuses part of its files, and would lack that after a restart. Its status page says why.

  - alert: ZonerouterCertificateExpiring
    expr: min by (job, namespace, route) (label_replace(zonerouter_certificate_expiry_timestamp_seconds, "namespace", "$1", "exported_namespace", "(.+)")) - time() < 14 * 86400
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "The {{ with $labels.route }}certificate of {{ $labels.namespace }}/{{ . }}{{ else }}default certificate{{ end }} has under 14 days left."

  - alert: ZonerouterCertificateNotObtained
    expr: max by (job) (zonerouter_acme_hosts{state="failing"}) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: "The certificates of {{ $value }} hosts cannot be obtained or renewed; zonerouter check says why."

  - alert: ZonerouterConnectionsNearLimit
    expr: |
      sum by (job, instance) (haproxy_frontend_current_sessions{frontend!~"fe_.*"})
        / on (job, instance) haproxy_max_connections > 0.8
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The router {{ $labels.instance }} is at {{ $value | humanizePercentage }} of its connection limit.

  - alert: ZonerouterAccessLogDropping
    expr: sum by (job, instance, sink) (rate(zonerouter_access_log_lines_total{outcome="dropped"}[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The router {{ $labels.instance }} is dropping lines of its {{ $labels.sink }} access log.

  - alert: ZonerouterStateNotSaved
    expr: zonerouter_state_save_failing == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The router {{ $labels.instance }} cannot save its state, so it could not restart without the API server.

  - alert: ZonerouterUpgradeFailed
    expr: zonerouter_upgrade_failed == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The last upgrade of {{ $labels.instance }} failed. It still runs the old binary and settings.

  - alert: ZonerouterMemoryPressure
    expr: zonerouter_memory_pressure >= 1
    for: 15m
    labels: {severity: info}
    annotations:
      summary: Traffic takes over half of the memory budget of {{ $labels.instance }}, so its buffers are kept small. Give it more memory.

  - alert: ZonerouterClosingIdleConnections
    expr: rate(zonerouter_overload_actions_total{action="close_idle"}[5m]) > 0
    for: 15m
    labels: {severity: info}
    annotations:
      summary: The router {{ $labels.instance }} is short of {{ $labels.resource }}, and closes idle connections.

  - alert: ZonerouterResettingStalledTransfers
    expr: rate(zonerouter_overload_actions_total{action="reset_stalled"}[5m]) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The router {{ $labels.instance }} is short of {{ $labels.resource }}, and resets stalled transfers. Its log names the route and the client.

  - alert: ZonerouterRefusingWork
    expr: rate(zonerouter_overload_actions_total{action=~"refuse|evict"}[5m]) > 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The router {{ $labels.instance }} is short of {{ $labels.resource }}, and refuses or resets the work of routes beyond their share. Its log names the heaviest.

  - alert: ZonerouterNamespaceAtLimit
    expr: rate(zonerouter_namespace_limit_refusals_total[5m]) > 0
    for: 10m
    labels: {severity: info}
    annotations:
      summary: On {{ $labels.instance }}, a namespace is at its limit of {{ $labels.limit }}. See the cause namespace_limit.

  - alert: ZonerouterSurplusResponses
    expr: increase(zonerouter_surplus_responses_total[10m]) > 0
    labels: {severity: warning}
    annotations:
      summary: A pod has sent {{ $labels.instance }} more than its response. The router's log names the service, whose connections clients no longer share.
