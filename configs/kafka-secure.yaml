# On call: TLS and SCRAM, incidents straight to Alertmanager, logs as JSON.
#
#     DETECTOR_KAFKA_INSTANCE=$HOSTNAME detector run --config configs/kafka-secure.yaml

source: kafka://localhost:9093/readings
group: detector
events: kafka://localhost:9093/readings.events
rejects: kafka://localhost:9093/readings.rejects

alertmanager: http://localhost:9094
metrics: 127.0.0.1:9464
log_format: json

min_duration: 2m        # page only for what lasts
evict_after: 30d        # forget machines that were taken out of service

kafka:
  tls: true
  ca_file: /etc/detector/ca.pem
  sasl: SCRAM-SHA-512
  username: detector
  password_file: /etc/detector/password
