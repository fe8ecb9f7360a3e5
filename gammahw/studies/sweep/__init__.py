"""A grid over any design keys, run on all cores or on a cluster, as a tidy table."""

from gammahw.studies.sweep.running import sweep
from gammahw.studies.sweep.table import Sweep

__all__ = ["Sweep", "sweep"]
