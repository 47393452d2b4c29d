apiVersion: 1
providers:
  - name: detector
    type: file
    options:
      path: /etc/grafana/dashboards
