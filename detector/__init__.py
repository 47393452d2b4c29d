"""Streaming anomaly detection that names the sensor to blame."""
