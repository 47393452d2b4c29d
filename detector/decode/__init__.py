"""Bytes to rows: one file a format, and the rules that all formats share."""
