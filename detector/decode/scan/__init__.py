"""The fast path: records that differ only in their values are read by the column, in compiled code.

A format's own parser stays the one authority. It says what a template's holes mean, and it judges every record
that the scanner is not sure of.
"""
