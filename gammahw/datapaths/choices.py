"""Values that are derived for a design, each with its reason."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gammahw.design import Design
from gammahw.design.formats import PORTS


class Choice(NamedTuple):
    """A derived value with its reason. One with no reason is not worth reporting."""

    value: Any
    why: str = ""


Choices = Mapping[str, Choice]
"""By the design's dotted key."""


def with_choices(design: Design, choices: Choices) -> Design:
    """The design with these choices made. A port whose format is a choice is not locked."""
    values = {key: choice.value for key, choice in choices.items()}
    for port in PORTS:
        if values.get(f"formats.{port}.format") and not design.formats[port].locked:
            values[f"formats.{port}.locked"] = False
    return design.updated(values) if values else design
