"""From a design and its data to a `Datapath`, in which nothing is left to derive."""

from functools import lru_cache

from gammahw.datapaths.data import Data
from gammahw.datapaths.protocol import DATAPATHS, Datapath
from gammahw.design import Design
from gammahw.errors import InputError, unknown
from gammahw.signals.stimulus import Stimulus
from gammahw.studies.records.datapath import RecordDatapath


def datapath_type(design: Design) -> type[Datapath]:
    """The class that serves a design.

    Raises:
        InputError: The design names no known datapath, or has a key that its datapath would ignore.
    """
    kind: type[Datapath]
    if design.filter is not None:
        from gammahw.studies.filters.datapath import FilterDatapath as kind
    elif design.network is not None:
        from gammahw.studies.networks.datapath import NetworkDatapath as kind
    elif design.datapath in DATAPATHS:
        kind = DATAPATHS[design.datapath]
    else:
        raise (
            InputError(f"no program has defined the datapath {design.datapath!r}")
            if not DATAPATHS
            else unknown("datapath", str(design.datapath), DATAPATHS)
        )
    _require_valid(kind, design)
    return kind


@lru_cache(maxsize=64)
def _require_valid(kind: type[Datapath], design: Design) -> None:
    kind.require_valid(design)


def complete(design: Design, data: Data | None = None, *, formats: bool = True) -> Datapath:
    """Load a design's data, or `data` in its place, and derive all that the design leaves out."""
    return datapath_type(design).load(design, data or Data()).completed(formats=formats)


def derive(stimulus: Stimulus, *, formats: bool = True) -> RecordDatapath:
    """Fill in the offsets, parameters, weights, steps, limits and formats of a filter's design.

    Nothing that is given changes, and a complete design is returned at once.

    Args:
        stimulus: The design with its signals, from `load_stimulus`.
        formats: Derive the formats too. The float and analog engines do not need them, and the
            other values are the same either way.

    Returns:
        The datapath. Its `design` is complete, and its `notes` say, by dotted key, why each value
        was chosen.

    Raises:
        InputError: The design is a network's, or no steps or formats can suit the signal.
    """
    kind = datapath_type(stimulus.design)
    if not issubclass(kind, RecordDatapath):
        raise InputError("deriving from one signal needs a design with [filter], not [network]")
    return kind.of(stimulus).completed(formats=formats)
