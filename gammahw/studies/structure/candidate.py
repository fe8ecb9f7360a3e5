"""One structure that `fit` considers, and the designs that follow from it."""

from dataclasses import dataclass, replace
from typing import Any

from gammahw.design import Design
from gammahw.design.filter import PARAMETERS
from gammahw.graph.cost import cost
from gammahw.memories import Values, memory_type
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.ranges import with_placeholders


@dataclass(frozen=True)
class Structure:
    """A filter but for its weights, steps and formats.

    Attributes:
        memory: The name of its memory.
        order: K, the number of taps beside x₀.
        bulk_delay: The samples of plain delay ahead of the memory.
        values: The memory's parameters, by name.
        learns_poles: Those parameters adapt, beside the weights.
    """

    memory: str
    order: int
    bulk_delay: int
    values: Values
    learns_poles: bool = False

    def __str__(self) -> str:
        said = f"the {memory_type(self.memory).title} filter of order {self.order}"
        if not self.bulk_delay:
            return said
        unit = "sample" if self.bulk_delay == 1 else "samples"
        return f"{said} behind a delay of {self.bulk_delay:,} {unit}"

    def design(self, template: Design) -> Design:
        """The adaptive design, with all else left to be derived as `template` leaves it."""
        table = {"memory": self.memory, "order": self.order, "bulk_delay": self.bulk_delay}
        held = {} if self.learns_poles else {"adapt.mu": "off", "adapt.nu": None}
        return template.updated({"filter": {**table, **self.values}, **held})

    def multipliers(self, template: Design) -> int:
        """The multiplications a sample of that design, whatever its formats come to be."""
        # Values that any format holds. They are operands, so they do not change the count.
        values = {p.name: max(p.safest, 2.0**-8) for p in memory_type(self.memory).parameters}
        design = replace(self, values=values).design(template.updated({"formats": None}))
        design = FilterDatapath.outline(design)
        graph = FilterDatapath.build(design)
        design = with_placeholders(design, graph, dict.fromkeys(graph.signals, 1.0))
        return cost(graph.with_quantizers(design.formats.quantizers())).multipliers


@dataclass(frozen=True, eq=False)
class Candidate:
    """A structure with its errors on held-out samples, in dB of the desired signal's variance.

    Attributes:
        structure: The filter.
        multipliers: The multiplications a sample of its adaptive design.
        frozen_db: With the least-squares weights of the samples before.
        expected_db: With the weights that LMS is expected to learn from such samples.
        mse_db: The best estimate for the adaptive filter, from all of these and from the runs.
        margin_db: By how much the error may be higher on other data of the same kind.
        frozen_margin_db: The same for `frozen_db`.
        float_db: That of the adaptive filter with its steps tuned, if it was run.
        fixed_db: The same in fixed point, with its formats derived.
    """

    structure: Structure
    multipliers: int
    frozen_db: float
    expected_db: float
    mse_db: float
    margin_db: float
    frozen_margin_db: float = 0.0
    float_db: float | None = None
    fixed_db: float | None = None

    @property
    def measured_db(self) -> float | None:
        """The error of its last run, if it had one."""
        return self.float_db if self.fixed_db is None else self.fixed_db

    def data(self) -> dict[str, Any]:
        """Its entry in `report.json`."""
        structure = self.structure
        return {
            "memory": structure.memory,
            "order": structure.order,
            "bulk_delay": structure.bulk_delay,
            **{name: structure.values.get(name) for name in PARAMETERS},
            "learns_poles": structure.learns_poles,
            "multipliers": self.multipliers,
            "mse_db": self.mse_db,
            "float_db": self.float_db,
            "fixed_db": self.fixed_db,
            "expected_db": self.expected_db,
            "frozen_db": self.frozen_db,
            "margin_db": self.margin_db,
        }
