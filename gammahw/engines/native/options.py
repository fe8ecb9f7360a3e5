"""The choices that change a kernel's speed, and no bit of its results."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """What a kernel is compiled for.

    Attributes:
        literal: Constants go into the code. Otherwise they are read from the frame, so that
            programs which differ only in those share one compilation.
        least_bits: No integer has a narrower lane, so that more programs share it.
        scalar: One run has its elements one after another, not in vectors.
        runs: The runs side by side.
        overflowing: The signals that are expected to overflow often.
    """

    literal: bool
    least_bits: int = 0
    scalar: bool = False
    runs: int = 1
    overflowing: frozenset[str] = frozenset()
