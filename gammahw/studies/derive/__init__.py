"""Fill in what a filter's design leaves out, from its signal."""

from gammahw.studies.derive.derivation import Derivation, derive

__all__ = ["Derivation", "derive"]
