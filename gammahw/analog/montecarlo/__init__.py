"""Monte Carlo: drawing the parts of many trials, solving them, and what is read from them."""
