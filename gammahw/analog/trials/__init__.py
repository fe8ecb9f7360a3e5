"""Monte Carlo: drawing the parts of many trials, and solving them side by side in native code."""
