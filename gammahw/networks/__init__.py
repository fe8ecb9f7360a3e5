"""Floating-point networks and their training."""
