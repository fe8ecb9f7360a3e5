"""The same filter on gamma taps or on Laguerre taps."""

from gammahw.design import Design, DesignLike, load_design
from gammahw.design.formats import PORTS
from gammahw.errors import InputError, required
from gammahw.memories.laguerre import Laguerre

_CONVERTIBLE = ("gamma", "laguerre")


def convert_memory(design: DesignLike, memory: str) -> Design:
    """A design with another memory, and the weights that give the same output in floating point.

    Its formats, steps and gradient form suited the old taps, so they are left to be derived, and
    so are its circuit's rate and weights. Only the formats of the ports stay.

    Args:
        design: A gamma or Laguerre filter that gives `filter.mu` and `filter.weights`.
        memory: "gamma" or "laguerre".

    Raises:
        InputError: If either memory is another one, or the design lacks those keys.
    """
    design = load_design(design)
    table = design.require_filter("converting a memory")
    if table.memory not in _CONVERTIBLE or memory not in _CONVERTIBLE:
        raise InputError('weights convert only between the memories "gamma" and "laguerre"')
    if table.memory == memory:
        return design
    mu, weights = required(table.mu, "filter.mu"), required(table.weights, "filter.weights")
    laguerre = Laguerre.of(table)
    convert = laguerre.from_gamma if memory == "laguerre" else laguerre.to_gamma
    dropped = [f"formats.{name}" for name, _ in design.formats.signals if name not in PORTS]
    dropped += ["adapt.gradient", "adapt.weight_step", "adapt.mu_step"]
    return design.updated(
        {
            **dict.fromkeys([*dropped, "analog.rate", "analog.weights"]),
            "filter.memory": memory,
            "filter.gain": laguerre.gain if memory == "laguerre" else None,
            "filter.weights": convert(weights, mu).tolist(),
        }
    )
