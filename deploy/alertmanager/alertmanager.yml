route:
  receiver: on-call
  group_by: [alertname, key]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h

receivers:
  # Alerts show on Alertmanager's own page. To be paged, add an integration here:
  #   webhook_configs:
  #     - url: http://HOST:PORT/PATH
  - name: on-call
