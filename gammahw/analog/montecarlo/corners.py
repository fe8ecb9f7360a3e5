"""Process corners and temperatures in ngspice, as built and with the circuit's control retuned."""

import math
from dataclasses import dataclass
from typing import Any

from gammahw.analog.montecarlo.doubt import without_doubt
from gammahw.analog.montecarlo.figures import FIGURES, TITLES, nearest, passes, used
from gammahw.analog.montecarlo.meter import Measurement, Meter
from gammahw.analog.montecarlo.variants import Condition, Variants
from gammahw.arrays import Floats
from gammahw.engines.parallel import in_parallel
from gammahw.results import Check

COLD, HOT = -40.0, 85.0


@dataclass(frozen=True, eq=False)
class Corner:
    """The nominal parts at one corner and temperature. `retuned` is None if nothing tunes them.

    `judged` is the one of the two that counts in the `corners` check.
    """

    built: Measurement
    retuned: Measurement | None
    judged: Measurement

    @property
    def recovered(self) -> float | None:
        """The fraction of the error of gain and delay that retuning takes away."""
        if self.retuned is None or self.built.problem or self.retuned.problem:
            return None
        return float(1 - self.retuned.worst[0] / max(self.built.worst[0], 1e-12))

    def judged_as(self, found: Measurement) -> "Corner":
        """With another measurement of the circuit that counts."""
        if self.judged is self.built:
            return Corner(found, self.retuned, found)
        return Corner(self.built, found, found)

    def data(self, limits: Floats) -> dict[str, Any]:
        condition, retuned = self.built.condition, self.retuned
        return {
            "corner": condition.corner,
            "temperature": condition.temperature,
            **_data(self.built, limits),
            "retuned": retuned and {"tuning": retuned.condition.tuning, **_data(retuned, limits)},
            "recovered": self.recovered,
        }


def _data(found: Measurement, limits: Floats) -> dict[str, Any]:
    return {
        **dict(zip(("error", *FIGURES[1:]), found.worst, strict=True)),
        "depth_error": None if math.isnan(found.depth) else found.depth - 1,
        "passed": bool(passes(found.worst, limits)),
        "problem": found.problem or None,
    }


def conditions_of(variants: Variants) -> list[Condition]:
    """Every corner at every temperature; none, if that is only the nominal condition.

    By default only a process's models are tried cold and hot. A macromodel is seldom made for that.

    Raises:
        InputError: If the design lists a corner that the circuit does not have.
    """
    nominal = variants.nominal
    usual = sorted({COLD, nominal.temperature, HOT}) if nominal.corner else [nominal.temperature]
    temperatures = dict.fromkeys(variants.spec.temperatures or usual)
    # Neighbours differ in corner, so that threads do not read the same models at once.
    corners = variants.corners()
    conditions = [Condition(corner, degrees) for degrees in temperatures for corner in corners]
    return [] if conditions == [nominal] else conditions


def run_corners(meter: Meter, conditions: list[Condition], limits: Floats) -> list[Corner]:
    """Measure each condition, on every processor."""

    def job(index: int, _: int) -> Corner:
        built = meter.measure(conditions[index], stability=True)
        if not meter.variants.control or built.problem:
            return Corner(built, None, built)
        retuned = meter.retuned(built.condition, built.depth)
        return Corner(built, retuned, retuned if meter.variants.spec.retune else built)

    corners = list(in_parallel("Running corners", len(conditions), job))
    judged = without_doubt(meter, [corner.judged for corner in corners], limits, 0)
    return [corner.judged_as(each) for corner, each in zip(corners, judged, strict=True)]


def worst_corner(corners: list[Corner], limits: Floats) -> Corner:
    """The one that uses most of a limit. One that ngspice could not solve comes last."""
    return max(corners, key=lambda c: (not c.judged.unsolved, float(used(c.judged.worst, limits))))


def check_corners(corners: list[Corner], meter: Meter, limits: Floats) -> Check:
    """The `corners` check: the figure that is nearest to its limit, or furthest past it."""
    worst, control = worst_corner(corners, limits).judged, meter.variants.control
    failed = [corner for corner in corners if not passes(corner.judged.worst, limits)]
    if failed and all(corner.judged.unsolved for corner in failed):
        first = failed[0].judged
        return Check("corners", "not-run", detail=f"at {first.condition}, {first.problem}")
    figure, signal = nearest(worst.figures, limits)
    cause = worst.problem or f"{TITLES[figure]} of {meter.nominal.names[signal]}"
    tuned = f" with the {control} retuned" if meter.variants.spec.retune else ""
    detail = (
        f"{len(corners) - len(failed)} of {len(corners)} meet the limits{tuned}; the worst is at "
        f"{worst.condition}: {cause}"
    )
    advice = "The report has the figures of each. analog.tolerance.temperatures sets their range."
    if worst.problem:
        advice = (
            "The fault may be the model's, as many op-amps' are made for room temperature alone: "
            "see the data sheet, and run worst-corner.cir."
        )
    mended = [each for each in failed if each.retuned and passes(each.retuned.worst, limits)]
    if mended:
        advice = (
            f"Retuning the {control} brings {len(mended)} of those {len(failed)} within the "
            "limits. If your system does that, set analog.tolerance.retune = true."
        )
    value = worst.figures[figure, signal]
    return Check.at_most("corners", value, limits[figure], detail=detail, advice=advice)
