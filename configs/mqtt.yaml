# A plant with an MQTT broker and a chat channel. Each machine has a topic, or a topic for each sensor.
#
#     export DETECTOR_NOTIFY=slack://TOKEN_A/TOKEN_B/TOKEN_C
#     detector check --config configs/mqtt.yaml --send-test
#     detector run --config configs/mqtt.yaml

source: mqtt://localhost:1883/plant/#
state: models
events: events.jsonl

metrics: 127.0.0.1:9464
