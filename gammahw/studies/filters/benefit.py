"""What learning a memory's parameters is worth on a record, and whether they can move at all."""

from dataclasses import dataclass

import numpy as np

from gammahw.graph.cost import cost
from gammahw.studies.filters.datapath import FilterDatapath

_AWAY, _COMES_BACK, _WORTHWHILE_DB = -0.1, 0.25, 0.1


@dataclass(frozen=True)
class Benefit:
    """From float runs. The fields are keys of `report.json`.

    Attributes:
        gain_db: The error with the parameters held at their start, over that while they learn.
        recovered: The fraction of a start 10% off that learning undoes within the record.
        multipliers: Of the design.
        multipliers_held: Of the design with the parameters held.
    """

    gain_db: float
    recovered: float
    multipliers: int
    multipliers_held: int

    @property
    def gains(self) -> bool:
        return self.gain_db >= _WORTHWHILE_DB

    @property
    def moves(self) -> bool:
        return self.gains or self.recovered >= _COMES_BACK


def benefit(datapath: FilterDatapath) -> Benefit | None:
    """None if no parameter learns, or nothing else does."""
    design, names = datapath.design, [p.name for p in datapath.learned_parameters]
    if not names or datapath.adapt.weights == "off":
        return None
    keys = {f"adapt.{name}": "off" for name in names} | {"adapt.gradient": None}
    held, batch = design.updated(keys), datapath.own
    moved = datapath.moved_start(datapath.values, _AWAY)
    own, away = batch.run([design, design.updated(moved)], "float")
    (frozen,) = batch.run([held], "float")
    before = sum(abs(moved[f"filter.{name}"] - datapath.values[name]) for name in names)
    after = sum(float(np.abs(away.state[name] - own.state[name]).max()) for name in names)
    with np.errstate(invalid="ignore"):
        gain_db = float((batch.error_db(frozen) - batch.error_db(own))[0, 0])
    costs = (cost(datapath.core.graph(each)).multipliers for each in (design, held))
    return Benefit(gain_db, 1 - after / before if before else 0.0, *costs)
