"""Replay recorded history, and say how well the detector would have done."""
