"""Closed forms in floating point."""
