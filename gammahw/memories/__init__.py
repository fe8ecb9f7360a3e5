"""The memories that a filter or a network can have, by the name that a design gives."""

from gammahw.memories import fir, gamma, gamma2, laguerre  # noqa: F401  (each registers itself)
from gammahw.memories.base import (
    Memory,
    Parameter,
    Taps,
    Values,
    memory_names,
    memory_of,
    memory_type,
)

__all__ = ["Memory", "Parameter", "Taps", "Values", "memory_names", "memory_of", "memory_type"]
