# helm install plant deploy/helm/detector -f deploy/helm/example.yaml --set-file prometheusRule.file=deploy/prometheus/alerts.yml
image:
  repository: registry.example.com/detector
replicas: 3

config:
  source: kafka://kafka.example.com:9093/plant
  group: plant-detector
  events: kafka://kafka.example.com:9093/plant.events
  rejects: kafka://kafka.example.com:9093/plant.rejects
  kafka:
    tls: true
    ca_file: /etc/detector/secrets/ca.crt
    sasl: SCRAM-SHA-512
    username: detector

secrets:
  # kubectl create secret generic detector-env --from-file=DETECTOR_KAFKA_PASSWORD=password.txt
  env: detector-env
  # kubectl create secret generic detector-files --from-file=ca.crt
  files: detector-files

podMonitor:
  enabled: true
