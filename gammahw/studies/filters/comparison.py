"""What `verify` measures of a filter: its runs beside the best that it could have done."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gammahw.design import adapts
from gammahw.memories.least_squares import Fit
from gammahw.results import Check
from gammahw.studies.filters.benefit import Benefit, benefit
from gammahw.studies.filters.convergence import check_convergence
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.records.comparison import RecordComparison
from gammahw.traces import Trace, one_run


@dataclass(frozen=True, eq=False)
class Learning:
    """An adaptive filter's runs, with the last sample and the score of each block.

    Errors are in dB of the desired signal's variance on the scored samples.
    """

    floating: Trace
    fixed: Trace
    wiener: Fit
    wiener_db: float
    float_db: float
    fixed_db: float

    def data(self) -> dict[str, Any]:
        runs = {"float": self.floating, "fixed": self.fixed}
        data: dict[str, Any] = {
            "mse_db": {"wiener": self.wiener_db, "float": self.float_db, "fixed": self.fixed_db},
            "weights": {engine: run["w"][-1] for engine, run in runs.items()},
        }
        for name, best in self.wiener.values.items():
            data[name] = {"wiener": best} | {engine: run[name][-1] for engine, run in runs.items()}
        return data


class FilterComparison(RecordComparison[FilterDatapath]):
    """It adds `convergence` to the checks of a filter that learns."""

    kind = "filter"

    @cached_property
    def learning(self) -> Learning | None:
        if not adapts(self.design):
            return None
        return Learning(
            one_run(self.evaluation.floating),
            one_run(self.fixed.trace),
            self.datapath.wiener,
            self.datapath.wiener_db,
            float(self.evaluation.float_db[0, 0]),
            float(self.fixed.error_db[0, 0]),
        )

    @cached_property
    def benefit(self) -> Benefit | None:
        """What learning the memory's parameters is worth."""
        return benefit(self.datapath)

    def data(self) -> dict[str, Any]:
        learning = self.learning
        return super().data() | {
            "learning": learning and learning.data(),
            "parameter_benefit": self.benefit,
            "learned": learning and self.frozen.design.to_dict()["filter"],
        }

    def _own_checks(self, advise: bool) -> list[Check]:
        checks = super()._own_checks(advise)
        if self.learning is None:
            return checks
        convergence = check_convergence(self, adaptation=checks[0], advise=advise)
        return [convergence, *checks] if convergence else checks
