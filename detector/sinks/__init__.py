"""Where scores, events and rejects go."""
