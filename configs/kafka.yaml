# A Kafka stage. Every output is a topic, so each record is scored exactly once. Start more instances to scale out.
#
#     detector check --config configs/kafka.yaml
#     detector run --config configs/kafka.yaml

source: kafka://localhost:9092/readings
group: detector

scores: kafka://localhost:9092/readings.scores
events: kafka://localhost:9092/readings.events
rejects: kafka://localhost:9092/readings.rejects

metrics: 127.0.0.1:9464
