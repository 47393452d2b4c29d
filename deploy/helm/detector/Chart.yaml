apiVersion: v2
name: detector
description: Streaming anomaly detection for sensor records in Kafka
type: application
version: 0.2.0
appVersion: "0.2.0"
