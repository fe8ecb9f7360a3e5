"""Word lengths: ranges, the one search, loss curves and confirmation."""
