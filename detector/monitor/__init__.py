"""What an operator can see of a detector: its health, its keys and its open incidents. Nothing here changes a model."""
