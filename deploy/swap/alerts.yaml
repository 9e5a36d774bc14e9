# Under the operator these join the rules of monitoring/alerts.yaml.
groups:
- name: zonerouter-swap
  rules:
  - alert: ZonerouterStockPodRunning
    # A failed mutation is otherwise silent.
    expr: haproxy_up unless on (job, instance) zonerouter_ready
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: The pod {{ $labels.pod }} runs the stock router. Run "zonerouter switch" with --all to replace it.
