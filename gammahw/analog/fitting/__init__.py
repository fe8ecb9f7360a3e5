"""Fitting a circuit to its job: a desired signal, or a target response."""
