"""confluent-kafka, which wraps librdkafka, behind the port."""
