"""One parser a format. Each turns a message into flat records, or raises BadRecord."""
