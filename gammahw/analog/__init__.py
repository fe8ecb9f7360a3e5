"""Circuits: topologies, netlists, ngspice and the built-in solver."""
