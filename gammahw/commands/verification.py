"""What `verify` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gammahw.analog.analysis.checks import CircuitOutcome
from gammahw.analog.analysis.memory_gap import MemoryGap
from gammahw.analog.learning.checks import LearningCircuit
from gammahw.arrays import Floats
from gammahw.design import Design, design_text
from gammahw.files import Content
from gammahw.results import Result
from gammahw.signals.rate import rate_data
from gammahw.signals.stimulus import Stimulus
from gammahw.studies.digital_checks import SignalUse
from gammahw.studies.frozen import FrozenScore
from gammahw.studies.learning import Learning
from gammahw.studies.noise_checks import Noise
from gammahw.traces import Trace

LEARNED_FILE = "learned.toml"


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A short stretch of both runs at every sample. Offsets are subtracted, as in the datapath."""

    start: int
    u: Floats
    d: Floats | None
    floating: Trace
    fixed: Trace


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Verification(Result):
    """A gamma filter's circuit and fixed-point datapath, each held against floating point."""

    kind = "verify"

    stimulus: Stimulus
    derived: Mapping[str, str]
    """Each key that the design left out, with the reason for its value."""
    learning: Learning | None
    """The adaptive runs, unless nothing adapts."""
    learned: Design | None
    """The design with the weights and μ that the fixed-point run learned, and no `[adapt]`."""
    averaged: bool
    """Whether those are its means over the scored samples, rather than the values it ended on."""
    signals: tuple[SignalUse, ...]
    noise: Noise
    excerpt: Excerpt
    frozen: FrozenScore | None
    """The filter that no longer adapts, on the design's own signal, if that has a desired one."""
    unseen: FrozenScore | None
    """The same on the validation signal."""
    circuit: CircuitOutcome
    memory: MemoryGap
    learning_circuit: LearningCircuit | None = None
    """The adaptive filter as one circuit, if the design has `[analog.learning]`."""

    def attachments(self, folder: Path) -> dict[str, Content]:
        files = self.stimulus.attachments()
        if self.learned is not None:
            files[LEARNED_FILE] = design_text(self.learned, folder)
        return files | (self.learning_circuit.attachments() if self.learning_circuit else {})

    def data(self) -> dict[str, Any]:
        return {
            "signal": {
                "label": self.stimulus.label,
                "samples": len(self.stimulus.u),
                **rate_data(self.design),
            },
            "derived": self.derived,
            "learning": self.learning and _learning_data(self.learning),
            "learned": self.learned and self.learned.to_dict()["filter"],
            "averaged": self.averaged,
            "frozen": self.frozen,
            "validation": self.unseen,
            "sqnr_db": {f"x{tap}": value for tap, value in enumerate(self.noise.sqnr_db[:-1])},
            "formats": {use.name: _format_data(use) for use in self.signals},
            "memory": {
                "mu": self.memory.mu,
                "depth": self.memory.depth,
                "agrees_up_to": self.memory.agrees_up_to[-1],
            },
            "circuit": self.circuit.data(),
            "learning_circuit": self.learning_circuit and self.learning_circuit.data(),
        }


def _learning_data(learning: Learning) -> dict[str, Any]:
    runs = {"float": learning.floating, "fixed": learning.fixed}
    return {
        "mse_db": {
            "wiener": learning.wiener_db,
            "float": learning.float_db,
            "fixed": learning.fixed_db,
        },
        "mu": {"wiener": learning.wiener.mu} | {name: run["mu"][-1] for name, run in runs.items()},
        "weights": {name: run["w"][-1] for name, run in runs.items()},
    }


def _format_data(use: SignalUse) -> dict[str, Any]:
    form = use.quantizer.format
    return {
        "format": form,
        "bits": form.bits,
        "min": form.min,
        "max": form.max,
        "rounding": use.quantizer.rounding,
        "overflow": use.quantizer.overflow,
        "peak": use.peak,
        "overflows": use.overflows,
    }
