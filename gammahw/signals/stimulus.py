"""The signals of one run, in memory."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gammahw.arrays import Floats
from gammahw.capacity import require_memory
from gammahw.design import Design, DesignLike, load_design
from gammahw.files import Content
from gammahw.signals.rate import sample_rate
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column, refuse_too_long
from gammahw.signals.stream import open_stream

BYTES_PER_SAMPLE = 64
"""What a job holds for each sample: both signals, their copies less offsets, and masks."""


@dataclass(frozen=True, eq=False)
class Stimulus:
    """An input and its desired signal, in real units, with no offset subtracted.

    `design` has its `[signal]` table filled in, so that it makes these samples again. `d` is None
    if nothing adapts and no desired signal is asked for.
    """

    design: Design
    u: Floats
    d: Floats | None
    label: str = "the input"
    arrays: tuple[tuple[str, Floats], ...] = ()
    """Signals that were given as arrays, each with the file name that `design` has for it."""
    stand_in: bool = False
    """No signal was named, so this is the default one."""

    @property
    def sample_rate(self) -> float:
        """In hertz: the file's own, else the design's, else an assumed one (see `signals.rate`)."""
        return sample_rate(self.design)

    @property
    def predicts(self) -> bool:
        """Whether the desired signal is the input's own future."""
        return self.design.signal.horizon is not None

    @property
    def built_in(self) -> bool:
        """Whether the input is generated, so that another seed or length makes a new one."""
        return self.design.signal.built_in is not None

    def attachments(self) -> dict[str, Content]:
        """The files that must lie beside a saved copy of `design`, by name."""
        return {name: partial(np.save, arr=samples) for name, samples in self.arrays}


def load_stimulus(
    design: DesignLike,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    keep_length: bool = False,
) -> Stimulus:
    """The design's signals, or those given instead, in memory.

    Args:
        design: A design, its tables, or the path of its file.
        input: A path, `Signal` or 1-D array to use in place of the design's input.
        desired: The same for its desired signal.
        input_column: The header or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        keep_length: Keep the last `horizon` samples of a recording, which have no future to
            predict, and aim them at the last sample.

    Raises:
        InputError: If a signal cannot be read or held, or the two differ in length or in rate.
    """
    given = load_design(design)
    stream = open_stream(
        given,
        input,
        desired,
        input_column=input_column,
        desired_column=desired_column,
        keep_length=keep_length,
    )
    refuse_too_long(stream.samples, stream.label)
    require_memory(
        BYTES_PER_SAMPLE * stream.samples,
        f"{stream.samples:,} samples",
        "set signal.samples lower, or stream them with `gammahw simulate`",
    )
    stand_in = input is None and given.signal.source is None
    return Stimulus(stream.design, *stream.whole(), stream.label, stream.arrays(), stand_in)
