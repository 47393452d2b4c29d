"""The mathematics and the incident rules: arrays in, arrays out; no I/O and no clock."""
