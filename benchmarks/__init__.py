"""Speed of each feature beside the fastest alternative. Run `python -m benchmarks`."""
