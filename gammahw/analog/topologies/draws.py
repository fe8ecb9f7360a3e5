"""Which parts of a circuit vary, and their values in each trial."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.components import Parameter
from gammahw.arrays import Floats
from gammahw.design.tolerance import SPREAD_KEYS, Spread, SpreadKey, Tolerance
from gammahw.errors import InputError

BLOCK = 1024
"""Trials that share a random stream. Changing it changes every seeded trial."""


@dataclass(frozen=True)
class RandomVariable:
    """One random number of a trial.

    It moves each of `parameters` by up to ±`limit`: in volts for an offset, else as a fraction.
    """

    name: str
    kind: SpreadKey
    common: bool
    limit: float
    parameters: tuple[Parameter, ...]

    @property
    def group(self) -> str:
        """The design's key for its limit."""
        return f"{self.kind}.{'common' if self.common else 'mismatch'}"


def complete_tolerance(circuit: Circuit, *, strict: bool = True) -> Tolerance:
    """The circuit's `[analog.tolerance]`, with its parts' usual spread for each key that it lacks.

    Where the parts of one key differ in that, the widest counts.

    Args:
        circuit: The nominal circuit.
        strict: Refuse a spread that varies none of the circuit's parts.

    Raises:
        InputError: If it does refuse one.
    """
    spec = circuit.spec.tolerance or Tolerance()
    table = spec.model_dump(exclude_none=True)
    for key in SPREAD_KEYS:
        given: Spread | None = getattr(spec, key)
        if usual := [each.spread or Spread() for each in _varied_by(circuit, key).values()]:
            widest = max(usual, key=lambda spread: spread.common + spread.mismatch)
            table.setdefault(key, widest.model_dump())
        elif strict and given is not None and (given.common or given.mismatch):
            raise InputError(
                f'analog.tolerance.{key}: no part of a "{circuit.topology.name}" circuit with '
                f'summing = "{circuit.spec.summing}" has that figure: remove the key'
            )
    return Tolerance.model_validate(table)


def random_variables(circuit: Circuit, spec: Tolerance) -> list[RandomVariable]:
    """Every random number that a trial of `circuit` draws under the spreads of `spec`."""
    found = []
    for key in SPREAD_KEYS:
        spread: Spread = getattr(spec, key) or Spread()
        parameters = _varied_by(circuit, key)
        if spread.common and parameters:
            together = tuple(parameters.values())
            found.append(RandomVariable(f"common {key}", key, True, spread.common, together))
        if spread.mismatch:
            for name, parameter in parameters.items():
                found.append(RandomVariable(name, key, False, spread.mismatch, (parameter,)))
    return found


def _varied_by(circuit: Circuit, key: SpreadKey) -> dict[str, Parameter]:
    """The parameters that one key varies, by their names in reports."""
    return {
        f"{part.designator} {parameter.label}".strip(): parameter
        for part in circuit.components
        for parameter in part.parameters
        if parameter.spread_key == key
    }


def draw(spec: Tolerance, drawn: Sequence[RandomVariable], start: int, stop: int) -> Floats:
    """Trials `start` to `stop`, shaped (trials, variables), each as a fraction of its limit.

    A trial depends on the seed and its number alone. Each group has a stream of its own, so a
    change to one spread leaves the other parts as they were.
    """
    blocks = range(start // BLOCK, -(-stop // BLOCK))
    deviates = np.empty((len(blocks), len(drawn), BLOCK))
    for group in {variable.group for variable in drawn}:
        rows = [row for row, variable in enumerate(drawn) if variable.group == group]
        for place, block in enumerate(blocks):
            key = (zlib.crc32(group.encode()), block)
            stream = np.random.default_rng(np.random.SeedSequence(spec.seed, spawn_key=key))
            deviates[place, rows] = _deviates(stream, spec.distribution, (len(rows), BLOCK))
    trials = deviates.swapaxes(1, 2).reshape(len(blocks) * BLOCK, len(drawn))
    return trials[start % BLOCK :][: stop - start]


def _deviates(stream: np.random.Generator, distribution: str, shape: tuple[int, int]) -> Floats:
    if distribution == "uniform":
        return stream.uniform(-1, 1, shape)
    deviates = stream.normal(0, 1 / 3, shape)
    while (outside := np.abs(deviates) > 1).any():
        deviates[outside] = stream.normal(0, 1 / 3, int(outside.sum()))
    return deviates


def varied(circuit: Circuit, drawn: Sequence[RandomVariable], deviates: Floats) -> Circuit:
    """A batch of trials of `circuit`.

    A nominal offset is a data sheet's worst case, so its spread lies within it and not on top.

    Args:
        circuit: The nominal circuit.
        drawn: Its random variables.
        deviates: Shaped (trials, variables), each a fraction of its variable's limit.
    """
    parameters = (parameter for part in circuit.components for parameter in part.parameters)
    values = {each: np.full(len(deviates), circuit.value(each)) for each in parameters}
    for variable in drawn:
        if variable.kind == "offset":
            for parameter in variable.parameters:
                values[parameter] -= values[parameter].clip(-variable.limit, variable.limit)
    for variable, column in zip(drawn, deviates.T, strict=True):
        for parameter in variable.parameters:
            if variable.kind == "offset":
                values[parameter] += variable.limit * column
            else:
                values[parameter] *= 1 + variable.limit * column
    return circuit.with_values(values)


def require_trial(index: int) -> None:
    """Refuse a number that no trial has."""
    if index < 0:
        raise InputError(f"trials are counted from 0, so there is no trial {index}")


def trial_circuit(circuit: Circuit, index: int) -> Circuit:
    """The circuit of one trial.

    Args:
        circuit: The nominal circuit.
        index: The trial's number, from 0.

    Raises:
        InputError: If that is negative, and as `complete_tolerance` does.
    """
    require_trial(index)
    spec = complete_tolerance(circuit)
    drawn = random_variables(circuit, spec)
    return varied(circuit, drawn, draw(spec, drawn, index, index + 1)).trial(0)
