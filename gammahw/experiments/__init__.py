"""The experiments of the two papers. Each module has a `run(seeds) -> Finding`."""
