apiVersion: v2
name: detector
description: Streaming anomaly detection for sensor records in Kafka
type: application
version: 0.1.0
appVersion: "0.1.0"
