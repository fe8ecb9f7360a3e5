"""The sample rate of a run: the one that is known, or else one that is assumed and called so.

A design's `signal.sample_rate` is only ever a rate that a file or the user stated. Where it is
None, whatever needs a number takes `sample_rate`, and whatever shows one takes `rate_text`.
"""

from gammahw.design import Design
from gammahw.design.values import show_si

ASSUMED_RATE = 48000.0
ASSUMED_TIME = "time (s at an assumed 48 kHz)"
"""The header of a text file's time column, if no rate is known."""
ASSUMED_COMMENT = "No sample rate is known: 48 kHz is assumed."
"""The comment in a WAV or a VCD, whose header must have a rate."""


def sample_rate(design: Design) -> float:
    """The rate to compute with, in hertz."""
    return design.signal.sample_rate or ASSUMED_RATE


def rate_text(known: float | None) -> str:
    """A rate in words, to follow "at": `8 kHz`, or for None `an assumed 48 kHz`."""
    return show_si(known, "Hz") if known else f"an assumed {show_si(ASSUMED_RATE, 'Hz')}"


def rate_notes(design: Design) -> tuple[str, ...]:
    """What a circuit's verdict line or deck must say if the rate is assumed; else nothing."""
    if design.signal.sample_rate:
        return ()
    return (
        f"No sample rate is known, so the circuit is sized for {rate_text(None)}: set "
        "signal.sample_rate.",
    )


def depth_notes(given: Design, complete: Design) -> tuple[str, ...]:
    """What a datapath's verdict line must say if μ comes from a depth at the assumed rate."""
    if complete.signal.sample_rate or not (given.filter and given.filter.depth):
        return ()
    return (
        f"No sample rate is known, so μ gives filter.depth only at {rate_text(None)}: set "
        "signal.sample_rate.",
    )


def rate_data(design: Design) -> dict[str, float | None]:
    """The keys of `report.json` for the rate. One of the two is null."""
    known = design.signal.sample_rate
    return {"sample_rate": known, "assumed_sample_rate": None if known else ASSUMED_RATE}
