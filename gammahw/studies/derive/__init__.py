"""Completing a design: the one place that asks whether it is a filter or a network."""

from gammahw.studies.derive.completion import complete, datapath_type, derive

__all__ = ["complete", "datapath_type", "derive"]
