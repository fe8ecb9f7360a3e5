"""What `fit` keeps of a given design, and what it sets aside to choose anew."""

from collections.abc import Mapping
from typing import Any

from gammahw.design import Design, DesignLike
from gammahw.design.filter import PARAMETERS
from gammahw.design.storage import Tables, design_from
from gammahw.design.table import tidy_keys
from gammahw.errors import InputError

_ANY_FILTER = {"order": 8}
_OF_ONE_FILTER = (
    "adapt.weight_step",
    "adapt.level_min",
    "adapt.gradient",
    *(f"adapt.{name}_{key}" for name in PARAMETERS for key in ("step", "min", "max")),
    "analog.rate",
    "analog.weights",
    "analog.learning",
)
"""The keys that mean nothing beside another `[filter]`."""


def load_template(source: DesignLike) -> Design:
    """A design with a stand-in for its filter, whose weights learn. It need not have `[filter]`.

    Raises:
        InputError: It cannot be read, or is not a filter's.
    """
    design = design_from(source, _with_any_filter)
    design.require_filter("fit")
    formats = {
        f"formats.{name}": None
        for name, _ in design.formats.signals
        if not design.formats.is_locked(name)
    }
    design = design.updated({"filter": _ANY_FILTER, **formats, **dict.fromkeys(_OF_ONE_FILTER)})
    rules = dict(design.adapt or {})
    return design.updated({"adapt": {k: v for k, v in rules.items() if v not in (None, "off")}})


def _with_any_filter(tables: Tables) -> Tables:
    tidy: dict[str, Any] = tidy_keys(tables)
    if tidy.keys() & {"network", "datapath"}:
        return tidy
    table = tidy.get("filter", {})
    if isinstance(table, Mapping) and "order" not in tidy_keys(table):
        if table:
            raise InputError(
                "fit chooses all of [filter]: remove that table, and narrow the search with "
                "--memory and --max-delay"
            )
        tidy["filter"] = _ANY_FILTER
    return tidy
