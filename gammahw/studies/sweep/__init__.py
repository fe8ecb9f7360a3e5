"""A grid over any design keys, run on all cores or on a cluster, as a tidy table."""
