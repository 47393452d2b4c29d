"""The stages of a row. Each owns its record, and they meet only in `work`."""
