# promtool test rules deploy/prometheus/alerts.test.yml
# Each test holds a series that must alert beside one that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an incident pages with its sensor, outlives a restart and a move, and ends when its new owner says so
    interval: 1m
    input_series:
      - series: 'detector_incident_firing{job="detector", instance="a", id="1", key="pump-1", kind="anomaly", sensor="flow"}'
        values: "_ 1 1 stale _x3 1 stale"
      - series: 'detector_incident_firing{job="detector", instance="b", id="1", key="pump-1", kind="anomaly", sensor="flow"}'
        values: "_x9 1 1 0x4 stale"
      - series: 'detector_incident_observed{job="detector", instance="a", id="1"}'
        values: "_ 21.4 21.4 stale"
      - series: 'detector_incident_expected{job="detector", instance="a", id="1"}'
        values: "_ 32.1 32.1 stale"
    alert_rule_test:
      - {alertname: DetectorIncident, eval_time: 0m}
      - alertname: DetectorIncident
        eval_time: 1m
        exp_alerts: &pump
          - exp_labels: {job: detector, id: "1", key: pump-1, kind: anomaly, sensor: flow, severity: critical}
            exp_annotations:
              summary: "pump-1: anomaly in flow, which read 21.4, expected 32.1"
              runbook: docs/runbook.md#detectorincident
      - {alertname: DetectorIncident, eval_time: 6m, exp_alerts: *pump}
      - {alertname: DetectorIncident, eval_time: 10m, exp_alerts: *pump}
      - {alertname: DetectorIncident, eval_time: 11m}
      - {alertname: DetectorIncident, eval_time: 20m}

  - name: an incident that no scrape saw open still pages, for longer than the default group_interval
    interval: 1m
    input_series:
      - series: 'detector_incident_firing{job="detector", instance="a", id="2", key="fan", kind="stuck", sensor="rpm"}'
        values: "_x3 0x4 stale"
    alert_rule_test:
      - alertname: DetectorIncident
        eval_time: 3m
        exp_alerts: &fan
          - exp_labels: {job: detector, id: "2", key: fan, kind: stuck, sensor: rpm, severity: warning}
            exp_annotations: {summary: "fan: stuck in rpm", runbook: "docs/runbook.md#detectorincident"}
      - {alertname: DetectorIncident, eval_time: 8m, exp_alerts: *fan}
      - {alertname: DetectorIncident, eval_time: 9m}

  - name: an escalation is one more alert, which outlasts its metric and ends with the incident or after 6 minutes
    interval: 1m
    input_series:
      - series: 'detector_incident_firing{job="detector", instance="a", id="4", key="fan", kind="limit"}'
        values: "1x39 0x4 stale"
      - {series: 'detector_incident_escalated{job="detector", instance="a", id="4", escalation="70"}', values: _x10 1x4 stale}
      - {series: 'detector_incident_escalated{job="detector", instance="a", id="4", escalation="95"}', values: _x39 1x4 stale}
    alert_rule_test:
      - alertname: DetectorIncident
        eval_time: 9m
        exp_alerts:
          - &fired
            exp_labels: {job: detector, id: "4", key: fan, kind: limit, severity: critical}
            exp_annotations: {summary: "fan: limit", runbook: "docs/runbook.md#detectorincident"}
      - alertname: DetectorIncident
        eval_time: 38m
        exp_alerts:
          - *fired
          - exp_labels: {job: detector, id: "4", key: fan, kind: limit, severity: critical, escalation: "70"}
            exp_annotations: &worse {summary: "fan: limit has become worse", runbook: "docs/runbook.md#detectorincident"}
      - alertname: DetectorIncident
        eval_time: 44m
        exp_alerts:
          - exp_labels: {job: detector, id: "4", key: fan, kind: limit, severity: critical, escalation: "95"}
            exp_annotations: *worse
      - {alertname: DetectorIncident, eval_time: 45m}

  - name: a silent partition has no key and no sensor
    interval: 1m
    input_series:
      - {series: 'detector_incident_firing{job="detector", id="3", kind="no_data"}', values: 1x5}
    alert_rule_test:
      - alertname: DetectorIncident
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: detector, id: "3", kind: no_data, severity: critical}
            exp_annotations: {summary: "detector: no_data", runbook: "docs/runbook.md#detectorincident"}

  - name: a storm
    interval: 1m
    input_series:
      - {series: 'detector_incidents_unlisted{job="detector", instance="a"}', values: 0 40}
      - {series: 'detector_incidents_unlisted{job="detector", instance="b"}', values: 0 2}
      - {series: 'detector_incidents_unseen_total{job="brief", instance="c"}', values: 0 7}
      - {series: 'detector_incidents_unseen_total{job="calm", instance="d"}', values: 7 7}
    alert_rule_test:
      - {alertname: DetectorIncidentStorm, eval_time: 0m}
      - alertname: DetectorIncidentStorm
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: detector, severity: critical}
            exp_annotations:
              summary: 42 more incidents have fired than can have alerts of their own
              runbook: docs/runbook.md#detectorincidentstorm
          - exp_labels: {job: brief, severity: critical}
            exp_annotations:
              summary: 7 more incidents have fired than can have alerts of their own
              runbook: docs/runbook.md#detectorincidentstorm

  - name: down, but not for a quick restart or another job
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="a"}', values: 1 0x200}
      - {series: 'detector_build_info{job="pods", instance="a"}', values: 1 stale}
      - {series: 'up{job="pods", instance="another program"}', values: 0x200}
      - {series: 'up{job="plant-detector", instance="b"}', values: 1 1 1 0 1x200}
      - {series: 'detector_build_info{job="plant-detector", instance="b"}', values: 1 1 1 stale 1x200}
      - {series: 'up{job="plant-detector", instance="never up"}', values: 0x200}
      - {series: 'up{job="node-problem-detector", instance="c"}', values: 0x200}
    alert_rule_test:
      - {alertname: DetectorAbsent, eval_time: 10m}
      - alertname: DetectorDown
        eval_time: 3m
        exp_alerts: &down
          - exp_labels: {job: pods, instance: a, severity: critical}
            exp_annotations:
              summary: a does not answer, so its keys may be unwatched
              runbook: docs/runbook.md#detectordown
          - exp_labels: {job: plant-detector, instance: never up, severity: critical}
            exp_annotations:
              summary: never up does not answer, so its keys may be unwatched
              runbook: docs/runbook.md#detectordown
      - {alertname: DetectorDown, eval_time: 3h, exp_alerts: *down}

  - name: absent, though other programs have "detector" in their names
    interval: 1m
    input_series:
      - {series: 'up{job="node-problem-detector", instance="a"}', values: 1x10}
      - {series: 'up{job="node-problem-detector", instance="b"}', values: 0x10}
      - {series: 'up{job="smoke-detector", instance="c"}', values: 1x10}
    alert_rule_test:
      - alertname: DetectorAbsent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus knows of no detector to scrape
              runbook: docs/runbook.md#detectorabsent

  - name: a crash loop, but not one deployment
    interval: 1m
    input_series:
      - {series: 'detector_process_start_time_seconds{instance="a"}', values: 0+60x4}
      - {series: 'detector_process_start_time_seconds{instance="b"}', values: 0 0 120x2}
    alert_rule_test:
      - alertname: DetectorRestarting
        eval_time: 4m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: a has restarted 4 times in 30 minutes
              runbook: docs/runbook.md#detectorrestarting

  - name: stalled, not saving and not ready, but not for being scraped seldom
    interval: 2m
    input_series:
      - {series: 'detector_loop_timestamp_seconds{instance="a"}', values: 0x6}
      - {series: 'detector_loop_timestamp_seconds{instance="b"}', values: 0+120x6}
      - {series: 'detector_checkpoint_timestamp_seconds{instance="a"}', values: 0x6}
      - {series: 'detector_checkpoint_timestamp_seconds{instance="b"}', values: 0+120x6}
      - {series: 'detector_ready{instance="a"}', values: 0x6}
      - {series: 'detector_ready{instance="b"}', values: 0 0 1x4}
    alert_rule_test:
      - alertname: DetectorStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: a has been stuck for 4m 0s, runbook: "docs/runbook.md#detectorstalled"}
      - alertname: DetectorNotSaving
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: a has saved nothing for 6m 0s, runbook: "docs/runbook.md#detectornotsaving"}
      - alertname: DetectorNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: a is still reaching its brokers or restoring its models
              runbook: docs/runbook.md#detectornotready

  - name: lagging, but not with the same lag at a high rate, or with a few records on an idle topic
    interval: 1m
    input_series:
      - {series: 'detector_consumer_lag_records{instance="a", topic="t", partition="0"}', values: 3000x15}
      - {series: 'detector_consumer_lag_records{instance="a", topic="t", partition="1"}', values: 2000x15}
      - {series: 'detector_records_total{instance="a"}', values: 0+600x15}
      - {series: 'detector_consumer_lag_records{instance="b", topic="t", partition="2"}', values: 5000x15}
      - {series: 'detector_records_total{instance="b"}', values: 0+600000x15}
      - {series: 'detector_consumer_lag_records{instance="c", topic="t", partition="3"}', values: 2x15}
      - {series: 'detector_records_total{instance="c"}', values: 7x15}
    alert_rule_test:
      - alertname: DetectorLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a is 5000 records behind, so its pages are late
              runbook: docs/runbook.md#detectorlagging

  - name: rejecting, but not a stray bad record; no input, but not with keys
    interval: 1m
    input_series:
      - {series: 'detector_rejects_total{job="a", reason="x"}', values: 0+15x15}
      - {series: 'detector_rejects_total{job="a", reason="y"}', values: 0+10x15}
      - {series: 'detector_records_total{job="a"}', values: 0+100x15}
      - {series: 'detector_rejects_total{job="b", reason="x"}', values: 0+1x15}
      - {series: 'detector_records_total{job="b"}', values: 0+100x15}
      - {series: 'detector_keys{job="a", instance="0"}', values: 0x30}
      - {series: 'detector_keys{job="b", instance="0"}', values: 0x30}
      - {series: 'detector_keys{job="b", instance="1"}', values: 3x30}
    alert_rule_test:
      - alertname: DetectorRejecting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: a, severity: warning}
            exp_annotations: {summary: a rejects 25% of its records, runbook: "docs/runbook.md#detectorrejecting"}
      - alertname: DetectorNoInput
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: a, severity: warning}
            exp_annotations: {summary: a has not seen one usable record, runbook: "docs/runbook.md#detectornoinput"}

  - name: never warm and a forgotten hold, but not a warm-up or a maintenance that ends
    interval: 4m
    input_series:
      - {series: 'detector_keys{job="a"}', values: 10x360}
      - {series: 'detector_keys_warming{job="a"}', values: 5x360}
      - {series: 'detector_keys_held{job="a"}', values: 2x360}
      - {series: 'detector_keys{job="b"}', values: 10x360}
      - {series: 'detector_keys_warming{job="b"}', values: 10x100 0x260}
      - {series: 'detector_keys_held{job="b"}', values: 2x300 0x60}
    alert_rule_test:
      - alertname: DetectorNeverWarm
        eval_time: 8h
        exp_alerts:
          - exp_labels: {job: a, severity: warning}
            exp_annotations:
              summary: 50% of the keys of a still give no verdict
              runbook: docs/runbook.md#detectorneverwarm
      - alertname: DetectorHoldForgotten
        eval_time: 1d
        exp_alerts:
          - exp_labels: {job: a, severity: warning}
            exp_annotations:
              summary: a has had keys on hold for a day (2 now)
              runbook: docs/runbook.md#detectorholdforgotten

  - name: cannot page, but not while one member of the cluster answers
    interval: 1m
    input_series:
      - {series: 'detector_alertmanager_up{instance="a", alertmanager="x"}', values: 0x3}
      - {series: 'detector_alertmanager_up{instance="b", alertmanager="x"}', values: 0x3}
      - {series: 'detector_alertmanager_up{instance="b", alertmanager="y"}', values: 1x3}
    alert_rule_test:
      - alertname: DetectorCannotPage
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: a can reach no Alertmanager, runbook: "docs/runbook.md#detectorcannotpage"}

  - name: a backlog that is old or full, but not a brief one or that of one member of a cluster
    interval: 1m
    input_series:
      - {series: 'detector_outbox_oldest_seconds{instance="a", receiver="notify slack"}', values: 0+60x6}
      - {series: 'detector_outbox_oldest_seconds{instance="a", receiver="notify mailto"}', values: 30x6}
      - {series: 'detector_outbox_oldest_seconds{instance="a", receiver="alertmanager http://b"}', values: 0+60x6}
      - {series: 'detector_outbox_dropped_total{instance="a", receiver="notify slack"}', values: 0x5 9}
      - {series: 'detector_outbox_dropped_total{instance="a", receiver="notify mailto"}', values: 0x6}
    alert_rule_test:
      - alertname: DetectorCannotDeliver
        eval_time: 6m
        exp_alerts:
          - exp_labels: &slack {instance: a, receiver: notify slack, severity: critical}
            exp_annotations:
              summary: an event has waited 6m 0s for notify slack
              runbook: docs/runbook.md#detectorcannotdeliver
      - alertname: DetectorBacklogFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: *slack
            exp_annotations:
              summary: a is dropping events that wait for notify slack
              runbook: docs/runbook.md#detectorbacklogfull
