"""`hccp console` and the backtest report: the pages that people look at."""
