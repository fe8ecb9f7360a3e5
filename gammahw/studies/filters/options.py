"""The remedies, gradient forms and sign rules of the filter, as keys of its design."""

from collections.abc import Sequence
from typing import Any

from gammahw.datapaths.gamma_filter import learned_parameters
from gammahw.design.filter import Adapt
from gammahw.memories import Memory
from gammahw.studies.wordlength.options import GRADIENTS, RULES


def changes(name: str, memory: Memory, adapt: Adapt, registers: Sequence[str]) -> dict[str, Any]:
    """The keys that turn an option on. `registers` are the signals that learn."""
    parameters = [parameter.name for parameter in learned_parameters(memory, adapt)]
    rules = parameters if adapt.weights == "off" else ["weights", *parameters]
    if name == "error-feedback":
        return {"formats.tap.error_feedback": True}
    if name == "stochastic":
        return {f"formats.{signal}.rounding": "stochastic" for signal in registers or ["tap"]}
    if name in GRADIENTS:
        return {"adapt.gradient": name} if parameters and name in memory.gradients else {}
    if name in RULES:
        return {f"adapt.{key}": name for key in rules}
    scalable = any(adapt.rule(key) != "sign-sign" for key in rules)
    return {"adapt.normalize": True} if scalable else {}
