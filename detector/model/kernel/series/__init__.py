"""The `sensors` profile, for time series. docs/method.md has its equations, and `tuning.py` its constants."""
