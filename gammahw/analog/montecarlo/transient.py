"""The responses of many trials to one waveform, reduced as they are computed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gammahw.analog.montecarlo.kernels import time_loop
from gammahw.analog.solver.limited import coupled_states, integrate, resting_states, step_constants
from gammahw.analog.solver.linear import discretize, operating_point, respond
from gammahw.analog.solver.model import StateSpace
from gammahw.analog.solver.transient import CLEAR, Waveform, limited_signals
from gammahw.arrays import Bools, Floats
from gammahw.engines.native.vectors import LANES, aligned, pack, unpack

_NEGLIGIBLE = 1e-17


@dataclass(frozen=True, eq=False)
class Responses:
    """For each trial and signal, the `least` and the `most` of the signal less its reference.

    `first` is the signal itself at the first sample. `kept` has the signals that were asked for,
    shaped (trials, signals, samples).
    """

    first: Floats
    least: Floats
    most: Floats
    kept: Floats

    @property
    def peaks(self) -> Floats:
        """The largest departure from the reference; infinite where a trial blew up."""
        return np.nan_to_num(np.maximum(self.most, -self.least), nan=np.inf, posinf=np.inf)


def solve_trials(
    model: StateSpace,
    wave: Waveform,
    reference: Floats,
    *,
    keep: Sequence[int] = (),
    substeps: int = 16,
) -> Responses:
    """What `solver.solve` gives for each trial of a model with one batch axis.

    `reference` is shaped (signals, samples), and `keep` has the rows to record. Only the trials
    whose own parts come near a limit take `substeps` steps a sample; the rest are exact.
    """
    if model.soft.any():
        return _limited(model, wave, reference, keep, substeps)
    result, overdriven = _watched(model, wave, reference, keep)
    if overdriven.any():
        again = _limited(model.trial(overdriven), wave, reference, keep, substeps)
        result.least[overdriven], result.most[overdriven] = again.least, again.most
        result.first[overdriven], result.kept[overdriven] = again.first, again.kept
    return result


def trial_deviations(model: StateSpace, wave: Waveform, reference: Floats, substeps: int) -> Floats:
    """Each trial's largest error of gain and delay, offset and distortion, as `Deviations` defines
    them. They are in volts, shaped (trials, 3, signals), and infinite where a trial blew up.
    """
    linear, overdriven = _watched(model, wave, reference, ())
    offsets = linear.first - reference[:, 0]
    errors = np.maximum(linear.most - offsets, offsets - linear.least)
    distortion = np.zeros_like(errors)
    if overdriven.any():
        distortion[overdriven] = _distortion(model.trial(overdriven), wave, substeps)
    figures = np.stack([errors, np.abs(offsets), distortion], axis=1)
    return np.nan_to_num(figures, nan=np.inf, posinf=np.inf)


def _distortion(model: StateSpace, wave: Waveform, substeps: int) -> Floats:
    """The model runs beside a copy that has no limits, so that no signal need be kept."""
    if coupled_states(model):
        actual = integrate(model, wave.samples, wave.period, substeps)
        return np.asarray(np.abs(actual - respond(model, wave.samples, wave.period)).max(axis=-1))
    apart = np.zeros_like(model.a)
    both = replace(
        model,
        a=np.block([[model.a, apart], [apart, model.a]]),
        b=np.hstack([model.b, model.b]),
        drift=np.hstack([model.drift, model.drift]),
        c=np.concatenate([model.c, -model.c], axis=-1),
        d=0 * model.d,
        level=0 * model.level,
        slew=np.hstack([model.slew, np.inf * model.slew]),
        soft=np.r_[model.soft, np.zeros_like(model.soft)],
        rails=np.vstack([model.rails, np.inf * model.rails]),
    )
    nothing = np.zeros((model.d.shape[-1], len(wave.samples)))
    return _limited(both, wave, nothing, (), substeps).peaks


def _watched(
    model: StateSpace, wave: Waveform, reference: Floats, keep: Sequence[int]
) -> tuple[Responses, Bools]:
    """The linear responses, and which trials they drive near a limit."""
    if model.linear or model.soft.any():
        return _linear(model, wave, reference, keep), np.full(len(model.a), model.soft.any())
    count, (limited, bounds) = len(reference), limited_signals(model)
    watched = replace(
        model,
        c=np.hstack([model.c, limited.c]),
        d=np.hstack([model.d, limited.d]),
        level=np.hstack([model.level, limited.level]),
    )
    seen = _linear(watched, wave, np.pad(reference, ((0, len(bounds)), (0, 0))), keep)
    low, high = CLEAR * bounds.T
    overdriven = ((seen.least[:, count:] <= low) | (seen.most[:, count:] >= high)).any(axis=1)
    first, least, most = (each[:, :count] for each in (seen.first, seen.least, seen.most))
    return Responses(first, least, most, seen.kept), overdriven


def _linear(model: StateSpace, wave: Waveform, reference: Floats, keep: Sequence[int]) -> Responses:
    """The states are counted from the operating point, so that no offset enters their step."""
    u, (trials, size) = wave.samples, model.b.shape
    step, now, then = discretize(model, wave.period)
    rest = operating_point(model, u[0]) if u[0] or model.drift.any() else 0 * model.b
    base = (model.c @ rest[..., None])[..., 0] + model.d * u[0] + model.level
    rows = np.concatenate(
        [_columns(step, now, 0 * now, then), _columns(model.c, model.d, base, 0 * base)], axis=1
    )
    scale = np.ones(rows.shape[1:])
    scale[size:] = 0.0
    slots = np.zeros((trials, size + 3))
    slots[:, size + 1] = 1.0
    return _run(rows, _NEGLIGIBLE * scale, slots, 0 * model.b, None, u - u[0], reference, keep)


def _limited(
    model: StateSpace, wave: Waveform, reference: Floats, keep: Sequence[int], substeps: int
) -> Responses:
    u, trials = wave.samples, len(model.a)
    if coupled_states(model):
        signals = integrate(model, u, wave.period, substeps)
        errors = signals - reference
        least, most = errors.min(axis=-1), errors.max(axis=-1)
        return Responses(signals[..., 0], least, most, signals[:, list(keep)])
    rates, step = -np.diagonal(model.a, axis1=1, axis2=2), wave.period / substeps
    targets = _columns(np.tril(model.a, -1), model.b, model.drift) / rates[..., None]
    rows = np.concatenate([targets, _columns(model.c, model.d, model.level)], axis=1)
    slots = np.hstack([resting_states(model, 0, u[0]), np.tile([u[0], 1.0], (trials, 1))])
    first = (targets @ slots[..., None])[..., 0]
    work = np.stack([first, *step_constants(rates, model.slew, step)], -1)
    limits = np.column_stack([model.soft.astype(np.int64).view(np.float64), model.rails])
    fine = np.interp(np.arange(len(u) * substeps) / substeps, np.arange(len(u)), u)
    return _run(rows, 0.0, slots, work.reshape(trials, -1), limits, fine, reference, keep)


def _columns(matrix: Floats, *more: Floats) -> Floats:
    return np.concatenate([matrix, *(column[..., None] for column in more)], axis=-1)


def _run(
    rows: Floats,
    negligible: Floats | float,
    slots: Floats,
    work: Floats,
    limits: Floats | None,
    u: Floats,
    reference: Floats,
    keep: Sequence[int],
) -> Responses:
    """Each pack through the time loop, without the entries that are negligible in all trials."""
    trials, (signals, samples) = len(rows), reference.shape
    used = ~(np.maximum(rows.max(axis=0), -rows.min(axis=0)) <= negligible)
    starts = np.r_[0, np.cumsum(used.sum(axis=1))].astype(np.int64)
    columns = np.nonzero(used)[1].astype(np.int64)
    entries = pack(rows.reshape(trials, -1).take(np.flatnonzero(used), axis=1))
    extremes = aligned(len(entries), signals, 2, LANES)
    extremes[:, :, 0], extremes[:, :, 1] = np.inf, -np.inf
    record = aligned(len(entries), samples, len(keep), LANES)
    shared = (u if limits is None else limits, np.r_[u, u[-1]], reference.T.copy())
    kept = np.array(keep, np.int64) % signals
    sizes = (samples, rows.shape[1] - signals, signals, len(keep), len(u) // samples)
    loop = time_loop(limited=limits is not None)
    for index, own in enumerate(zip(entries, pack(slots), pack(work), strict=True)):
        loop(starts, columns, *own, *shared, extremes[index], kept, record[index], *sizes)
    bounds = unpack(extremes, trials)
    first = (rows[:, -signals:] @ slots[..., None])[..., 0]
    return Responses(first, bounds[..., 0], bounds[..., 1], unpack(record.swapaxes(1, 2), trials))
