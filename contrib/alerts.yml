# Prometheus's rules for `railcheck watch --metrics`, scraped as the job "railcheck".
# An incident has persisted before it opens, and stays open for a while after, so these need no `for` of their own.
groups:
  - name: railcheck
    rules:
      - alert: RailcheckFault
        expr: railcheck_incident_open{verdict="bad"} == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.node }} {{ $labels.device }}: {{ $labels.rule }}"
          description: "`railcheck watch --since 1h --nodes {{ $labels.node }}` has the evidence and the next step."
      - alert: RailcheckWarning
        expr: railcheck_incident_open{verdict=~"fair|unknown"} == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} {{ $labels.device }}: {{ $labels.rule }}"
          description: "`railcheck watch --since 1h --nodes {{ $labels.node }}` has the evidence and the next step."
      - alert: RailcheckRepeatedIncidents
        expr: increase(railcheck_incidents_total[24h]) > 2.5
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.node }} keeps having {{ $labels.rule }}"
      - alert: RailcheckNotWatching
        expr: up{job="railcheck"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The watch at {{ $labels.instance }} does not answer, so its nodes' faults go unseen"
      # From `railcheck check --format prometheus`, through the node exporter.
      - alert: RailcheckSiteFileInvalid
        expr: railcheck_site_file_valid == 0
        labels:
          severity: warning
        annotations:
          summary: "The site file on {{ $labels.instance }} has a mistake, so its health check is off"
          description: "`railcheck validate FILE` names the line."
      - alert: RailcheckStoreFailing
        expr: max by (instance) (railcheck_node_store_failing) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The watch at {{ $labels.instance }} can't store its incidents; its disk may be full"
