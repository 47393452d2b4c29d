groups:
  - name: detector-incidents
    rules:
      # First half: the last word on an incident stands for 15 minutes, so a restart or a rebalance neither resolves it
      # nor pages again, and a 0 from its new owner outweighs a stale 1 from the old.
      # Second half: any incident pages for its first 6 minutes, even one that was over before the first scrape. An alert
      # that joins a group is notified only if it still fires at the next group_interval, by default 5 minutes.
      - record: id:detector_incident_firing:paging
        expr: |
          group by (job, namespace, id, key, kind, sensor) (
            (
              last_over_time(detector_incident_firing[15m])
              unless on (job, namespace, id) last_over_time(detector_incident_firing[15m]) == 0
            ) or (
              last_over_time(detector_incident_firing[15m])
              unless on (job, namespace, id) last_over_time(detector_incident_firing[1h] offset 6m)
            )
          )

      # Only a new alert makes Alertmanager notify, so each escalation is one. It lasts for as long as its incident
      # pages, and for at least its own first 6 minutes.
      - record: escalation:detector_incident_firing:paging
        expr: |
          group by (job, namespace, id, key, kind, sensor, escalation) (
            group by (job, namespace, id, escalation) (
              (
                last_over_time(detector_incident_escalated[6m])
                unless on (job, namespace, id, escalation) last_over_time(detector_incident_escalated[1h] offset 6m)
              ) or (
                last_over_time(escalation:detector_incident_firing:paging[15m])
                and on (job, namespace, id) id:detector_incident_firing:paging
              )
            )
            * on (job, namespace, id) group_left (key, kind, sensor)
            topk by (job, namespace, id) (1, last_over_time(detector_incident_firing[15m]) * 0 + 1)
          )

      - alert: DetectorIncident
        expr: |
          id:detector_incident_firing:paging{kind=~"anomaly|no_data|limit|outage"}
          or escalation:detector_incident_firing:paging{kind=~"anomaly|no_data|limit|outage"}
        labels:
          severity: critical
        annotations: &incident
          summary: >-
            {{ or $labels.key $labels.job }}: {{ $labels.kind }}{{ with $labels.sensor }} in {{ . }}{{ end }}
            {{- if $labels.escalation }} has become worse{{ end }}
            {{- range printf "max(last_over_time(detector_incident_observed{id=%q}[15m]))" $labels.id | query }},
            which read {{ .Value | printf "%.5g" }}{{ end }}
            {{- range printf "max(last_over_time(detector_incident_expected{id=%q}[15m]))" $labels.id | query }},
            expected {{ .Value | printf "%.5g" }}{{ end }}
          runbook: docs/runbook.md#detectorincident

      - alert: DetectorIncident
        expr: |
          id:detector_incident_firing:paging{kind!~"anomaly|no_data|limit|outage"}
          or escalation:detector_incident_firing:paging{kind!~"anomaly|no_data|limit|outage"}
        labels:
          severity: warning
        annotations: *incident

      - alert: DetectorIncidentStorm
        expr: |
          sum by (job, namespace) (max_over_time(detector_incidents_unlisted[6m])) > 0
          or sum by (job, namespace) (increase(detector_incidents_unseen_total[6m])) > 0
        labels:
          severity: critical
        annotations:
          summary: '{{ $value | printf "%.0f" }} more incidents have fired than can have alerts of their own'
          runbook: docs/runbook.md#detectorincidentstorm

  - name: detector-blind
    rules:
      # The targets that are detectors. A name is no proof: Kubernetes' node-problem-detector has such a name too.
      # A target counts if it serves the detector's metrics, or did before it went down. One that has never answered
      # counts if its job is named "detector", or has that word in its name and another target that is one.
      - record: instance:detector_up:known
        expr: |
          up and on (job, instance) detector_build_info
          or up == 0 and on (job, instance) last_over_time(detector_build_info[1h])
          or up == 0 and on (job, instance) last_over_time(instance:detector_up:known[1h])
          or up{job=~".*detector.*"} == 0 and on (job, namespace) last_over_time(detector_build_info[1h])
          or up{job="detector"} == 0

      - alert: DetectorDown
        expr: instance:detector_up:known == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its keys may be unwatched"
          runbook: docs/runbook.md#detectordown

      - alert: DetectorAbsent
        expr: absent(instance:detector_up:known)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus knows of no detector to scrape
          runbook: docs/runbook.md#detectorabsent

      - alert: DetectorRestarting
        expr: changes(detector_process_start_time_seconds[30m]) > 3
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes"
          runbook: docs/runbook.md#detectorrestarting

      - alert: DetectorStalled
        expr: timestamp(detector_loop_timestamp_seconds) - detector_loop_timestamp_seconds > 30
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has been stuck for {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#detectorstalled

      - alert: DetectorNotReady
        expr: detector_ready == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is still reaching its brokers or restoring its models"
          runbook: docs/runbook.md#detectornotready

      - alert: DetectorNotSaving
        expr: timestamp(detector_checkpoint_timestamp_seconds) - detector_checkpoint_timestamp_seconds > 120
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has saved nothing for {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#detectornotsaving

      # More than a minute's work behind. The floor keeps a trickle of records from counting.
      - alert: DetectorLagging
        expr: |
          sum without (topic, partition) (detector_consumer_lag_records) > 100
          > 60 * rate(detector_records_total[5m])
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} is {{ $value | printf "%.0f" }} records behind, so its pages are late'
          runbook: docs/runbook.md#detectorlagging

      - alert: DetectorRejecting
        expr: |
          sum by (job, namespace) (rate(detector_rejects_total[5m]))
          / sum by (job, namespace) (rate(detector_records_total[5m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} rejects {{ $value | humanizePercentage }} of its records"
          runbook: docs/runbook.md#detectorrejecting

      # A key that has a model and falls silent raises a no_data incident. This is for input that never came.
      - alert: DetectorNoInput
        expr: sum by (job, namespace) (detector_keys) == 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} has not seen one usable record"
          runbook: docs/runbook.md#detectornoinput

      # Eight hours covers the default warm-up at one record a minute. Shorten it if yours come faster.
      - alert: DetectorNeverWarm
        expr: sum by (job, namespace) (detector_keys_warming) / sum by (job, namespace) (detector_keys) > 0.1
        for: 8h
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the keys of {{ $labels.job }} still give no verdict"
          runbook: docs/runbook.md#detectorneverwarm

      - alert: DetectorHoldForgotten
        expr: sum by (job, namespace) (detector_keys_held) > 0
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} has had keys on hold for a day ({{ $value }} now)"
          runbook: docs/runbook.md#detectorholdforgotten

      - alert: DetectorCannotPage
        expr: max without (alertmanager) (detector_alertmanager_up) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} can reach no Alertmanager"
          runbook: docs/runbook.md#detectorcannotpage

      # One member of an Alertmanager cluster may be down while the others page.
      - alert: DetectorCannotDeliver
        expr: detector_outbox_oldest_seconds{receiver!~"alertmanager .*"} > 300
        labels:
          severity: critical
        annotations:
          summary: "an event has waited {{ $value | humanizeDuration }} for {{ $labels.receiver }}"
          runbook: docs/runbook.md#detectorcannotdeliver

      - alert: DetectorBacklogFull
        expr: increase(detector_outbox_dropped_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is dropping events that wait for {{ $labels.receiver }}"
          runbook: docs/runbook.md#detectorbacklogfull
