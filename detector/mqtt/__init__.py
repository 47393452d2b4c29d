"""MQTT as a source: the connection, the inbox that makes it safe to acknowledge, and topics as keys."""
