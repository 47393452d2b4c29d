"""The client libraries, each behind the port."""
