"""Figures and pages; no computing."""
