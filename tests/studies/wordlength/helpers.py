"""Designs that the tests of word lengths share."""

from functools import cache
from pathlib import Path

import gammahw
from gammahw.graph.formats import Format
from gammahw.studies.derive import complete

CIRCUITS = Path(__file__).parents[3] / "circuits"
ROOMY = {
    "input": "Q3.17", "desired": "Q2.18", "tap": "Q2.18", "sensitivity": "Q4.16",
    "weight": "Q3.27", "weight_operand": "Q3.17", "mu": "UQ1.29", "mu_operand": "UQ1.19",
    "output": "Q2.18", "error": "Q2.18", "gradient": "Q4.16",
}  # fmt: skip


def example(name="word-lengths", changes=None):
    return gammahw.load_design(CIRCUITS / f"{name}.toml").updated(changes or {})


def roomy(changes=None, name="word-lengths"):
    """An example with formats that lose nothing, so that nothing is left to derive."""
    formats = {f"formats.{signal}": form for signal, form in ROOMY.items()}
    return example(name, formats | {"filter.weights": [0] * 5}).updated(changes or {})


def quick(changes=None):
    """A first-order problem that converges within 4,000 samples."""
    tables = {
        "filter": {"order": 1, "mu": 0.6, "weights": [0, 0]},
        "adapt": {"weight_step": 0.5, "mu_step": 0.25, "mu_min": 0.0625, "mu_max": 1.0},
        "formats": ROOMY,
        "signal": {"samples": 6000, "plant": {"mu": 0.3, "weights": [0.2, 0.9]}, "snr_db": 30},
    }
    return gammahw.load_design(tables).updated(changes or {})


def uniform(design, bits):
    """Every word `bits` long, with one integer bit."""
    return design.updated(
        {f"formats.{name}": Format(1, bits - 1, not name.startswith("mu")) for name in ROOMY}
    )


@cache
def cases_of(design, samples=None):
    """A design's datapath, and its test cases."""
    datapath = complete(design)
    return datapath, datapath.test_cases(samples=samples)
