"""Verifying hardware: vectors, coverage, test benches, outside tools and diagnosis."""
