"""kafka-python behind the port."""
