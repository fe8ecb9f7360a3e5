"""Choosing a filter's memory, order, bulk delay and parameters from its data."""
