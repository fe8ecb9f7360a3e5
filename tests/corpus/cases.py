"""The corpus: designs with their signals, on which a change to any study can be judged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gammahw
from tests.corpus.signals import (
    ELLIPTIC_PLANT,
    GAMMA_PLANT,
    labelled_tones,
    narrow_band,
    recording,
    speech_like,
    through_echo_path,
    through_elliptic_plant,
    through_gamma_plant,
    two_tones,
    white,
)

MODELS = Path(__file__).parent / "models"
SAMPLES = 40_000


@dataclass(frozen=True)
class Case:
    """A design and its signals.

    `signals` makes the arguments `input` and `desired`, unless the design names a built-in source.
    `optimize` says whether the corpus runs that command too; `verify` runs on every case.
    """

    tables: dict
    signals: Callable[[], dict] = dict
    optimize: bool = False

    @property
    def design(self):
        return gammahw.load_design(self.tables)


def built_in(plant, samples=SAMPLES):
    return {"source": "white", "rms": 0.2, "samples": samples, "plant": plant, "snr_db": 40}


def recorded(source, plant=None, *, seed, samples=SAMPLES, **options):
    return partial(recording, source, plant, seed=seed, samples=samples, **options)


def identifier(adapt, formats=None, plant=GAMMA_PLANT, order=4):
    """An adaptive filter that starts from μ = 0.5 and identifies a plant in white noise."""
    samples = 150_000 if plant is GAMMA_PLANT else SAMPLES  # μ takes long to match it exactly
    return {
        "filter": {"order": order, "mu": 0.5},
        "adapt": adapt,
        "formats": formats or {},
        "signal": built_in(plant, samples),
    }


def derived(order, **adapt):
    """An adaptive filter of which only the order is given."""
    return {"filter": {"order": order}, "adapt": adapt}


STEPS = {"weight_step": 1.0, "mu_step": 0.0625}
FROZEN = {"order": 4, **GAMMA_PLANT}
SIXTEEN_BITS = {
    "input": "Q1.15",
    "desired": "Q1.15",
    "tap": "Q1.15",
    "sensitivity": "Q4.12",
    "weight": "Q3.21",
    "weight_operand": "Q3.13",
    "mu": "UQ1.23",
    "mu_operand": "UQ1.14",
    "output": "Q1.15",
    "error": "Q1.15",
    "gradient": "Q4.12",
}

FILTERS = {
    "white": Case(identifier({}), optimize=True),
    "white-given-steps": Case(identifier(STEPS), optimize=True),
    "white-floor": Case(identifier(STEPS, {"rounding": "floor"}), optimize=True),
    "white-sign-error": Case(identifier({"weights": "sign-error", "mu": "sign-error"})),
    "white-sign-sign": Case(identifier({"weights": "sign-sign", "mu": "off"}, order=3)),
    "white-delayed": Case(identifier({"delay": 4, "gradient": "tap"})),
    "white-elliptic": Case(identifier({}, plant=ELLIPTIC_PLANT, order=3), optimize=True),
    "white-last-tap": Case(identifier({"gradient": "last-tap"}, plant=ELLIPTIC_PLANT, order=3)),
    "white-on-dc": Case(
        derived(4), recorded(white, through_gamma_plant, seed=1, levels=(2.5, -1.0)), optimize=True
    ),
    # With 0.1.0's structure: left to itself, a design on speech is now normalised.
    "speech": Case(
        derived(4, normalize=False),
        recorded(speech_like, through_gamma_plant, seed=2),
        optimize=True,
    ),
    "speech-normalized": Case(
        derived(6, normalize=True, mu="off"),
        recorded(speech_like, through_echo_path, seed=3, snr_db=30),
        optimize=True,
    ),
    "narrow-band": Case(
        derived(3), recorded(narrow_band, through_elliptic_plant, seed=4), optimize=True
    ),
    "tones-predictor": Case(
        derived(4) | {"signal": {"horizon": 2}}, recorded(two_tones, seed=5), optimize=True
    ),
    "frozen": Case({"filter": FROZEN, "signal": built_in(GAMMA_PLANT)}, optimize=True),
    "frozen-speech": Case({"filter": FROZEN}, recorded(speech_like, through_gamma_plant, seed=6)),
    "memory": Case(
        {"filter": {"order": 8, "mu": 0.1}}, recorded(narrow_band, seed=7), optimize=True
    ),
    # Given registers.
    "sixteen-bits": Case(identifier(STEPS | {"delay": 1}, SIXTEEN_BITS)),
    "short-mu": Case(identifier(STEPS, {"mu": "UQ1.9"})),
    "floored-mu": Case(identifier({}, {"mu": "UQ1.18", "rounding": "floor"})),
    "short-weights": Case(
        derived(4, normalize=False) | {"formats": {"weight": "Q2.8"}},
        recorded(speech_like, through_gamma_plant, seed=2),
    ),
    "short-taps": Case(
        {"filter": {"order": 8, "mu": 0.1}, "formats": {"tap": "Q1.7"}},
        recorded(narrow_band, seed=7),
    ),
    "narrow-output": Case(identifier(STEPS, {"output": "Q-2.14"})),
}

CLASSIFIER = {"hidden": [6, 6], "smoother": "gamma", "training": {"epochs": 80, "batch": 32}}
PREDICTOR = {"kind": "focused", "order": 3, "hidden": [4], "training": {"epochs": 10, "starts": 1}}
MACKEY_GLASS = {"source": "mackey-glass", "samples": 3000, "horizon": 3}

TRAINING = {
    "classifier": Case({"network": CLASSIFIER}, partial(labelled_tones, seed=8)),
    "predictor": Case({"network": PREDICTOR, "signal": MACKEY_GLASS}),
}
"""How each file in `models/` was trained."""


def trained(name, optimize=False, **network):
    case = TRAINING[name]
    network = case.tables["network"] | network | {"model": MODELS / f"{name}.npz"}
    return Case(case.tables | {"network": network}, case.signals, optimize)


NETWORKS = {
    "classifier": trained("classifier", optimize=True),
    "classifier-3-bits": trained("classifier", bits=3),
    "focused": trained("predictor", optimize=True),
    "focused-6-bits": trained("predictor", bits=6),
    "focused-online": Case(
        {
            "network": {"kind": "focused", "order": 2, "hidden": [3]},
            "adapt": {},
            "signal": MACKEY_GLASS | {"samples": 8000},
        },
        optimize=True,
    ),
}

GROUPS = {"filters": FILTERS, "networks": NETWORKS}
CASES = FILTERS | NETWORKS
