"""Linear algebra and distributions, which know nothing of sensors."""
