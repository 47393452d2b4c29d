"""The simulated plant: two days of it through a backtest, or an endless live feed."""
