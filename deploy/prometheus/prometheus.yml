global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: detector
    static_configs:
      - targets: ["detector:9464"]
