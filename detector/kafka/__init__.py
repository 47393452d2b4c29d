"""Kafka: one small client port, its two adapters, and the protocol that keeps streams in a topic."""
