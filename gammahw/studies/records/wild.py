"""Wild samples: single values, such as clicks, that would swamp every mean square of a record.

A short autoregressive model with the input as a second regressor explains any linear plant down to
its noise. A sample is wild if changing it alone removes nearly all of that model's error around it,
and that is a part of the whole record's error that matters.
"""

from typing import NamedTuple

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.limits import FLOOR

_LAGS, _AROUND, _FITTED = 12, 32, 1 << 15
_MOST = 3
"""More than this are no accidents, and belong to the signal."""
_OVER_NEIGHBOURS = 4.0
"""Times the error that is left around it: for white noise, 16 standard deviations."""
_OF_THE_RECORD = 0.01


class Wild(NamedTuple):
    """A sample of "u" or "d", and by how much it is off."""

    port: str
    sample: int
    by: float


def without_wild(
    u: Floats, d: Floats | None, design: Design
) -> tuple[Floats, Floats | None, tuple[Wild, ...]]:
    """`tamed` for a recording with a desired signal. Any other signal is left as it is."""
    if d is None or design.signal.built_in:
        return u, d, ()
    return tamed(u, d, horizon=design.signal.horizon, delay=design.value("filter.bulk_delay") or 0)


def tamed(
    u: Floats, d: Floats, *, horizon: int | None = None, delay: int = 0
) -> tuple[Floats, Floats, tuple[Wild, ...]]:
    """The signals with each wild sample replaced by what its neighbours imply, and those samples.

    With a `horizon`, `d` is the input that many samples ahead. Otherwise it answers the input after
    `delay` samples.
    """
    length = len(u)
    if length - (horizon or delay) < 20 * _AROUND:
        return u, d, ()
    if horizon:
        signals = {"u": np.concatenate([u, d[-horizon:]])}
    else:
        signals = {"d": d[delay:], "u": u[: length - delay]}
    scale = 2.0 ** np.frexp(max(np.abs(x).max() for x in signals.values()))[1]
    signals = {port: x / scale for port, x in signals.items()}
    given, found = dict(signals), dict[tuple[str, int], float]()
    # A wild sample bends the model, so it can take a second round to put it right.
    for _ in range(2 * _MOST + 1):
        wild = _wildest(signals)
        if wild is None:
            break
        place = wild.port, wild.sample
        signals[wild.port] = signals[wild.port].copy()
        signals[wild.port][wild.sample] -= wild.by
        found[place] = found.get(place, 0.0) + wild.by * float(scale)
    if not 0 < len(found) <= _MOST or wild or not _better_explained(signals, given):
        return u, d, ()
    signals = {port: x * scale for port, x in signals.items()}
    wilds = tuple(Wild(p, at + delay if p == "d" else at, by) for (p, at), by in found.items())
    if horizon:
        return signals["u"][:length], signals["u"][horizon:], wilds
    return np.append(signals["u"], u[length - delay :]), np.append(d[:delay], signals["d"]), wilds


def _better_explained(changed: dict[str, Floats], given: dict[str, Floats]) -> bool:
    """Whether a model explains the first signal once `changed`, and better than any did before."""
    before, after = (_errors(each, _model(each)).var() for each in (given, changed))
    return bool(after < min((1 - _OF_THE_RECORD) * before, next(iter(changed.values())).var() / 2))


def _wildest(signals: dict[str, Floats]) -> Wild | None:
    """The wildest sample, if any is wild."""
    # A model that saw a huge sample of the input would learn to do without the input.
    kernels = _model({port: _clipped(x) for port, x in signals.items()})
    errors = _errors(signals, kernels)
    peak = int(np.abs(errors).argmax())
    first = max(peak - _AROUND, 0)
    near, best, most = errors[first : peak + _AROUND], None, 0.0
    # A sample at the very end of the record has shown only the start of its kernel.
    beyond = np.zeros(_LAGS if peak + _AROUND >= len(errors) else 0)
    padded, shown = np.append(near, beyond), np.append(np.ones(len(near)), beyond)
    for port, kernel in kernels.items():
        powers = np.maximum(np.correlate(shown, kernel**2, "valid"), 1e-100)
        offs = np.correlate(padded, kernel, "valid") / powers
        removed = offs**2 * powers
        # Where either signal explains it as well, the first is taken.
        if removed[at := int(removed.argmax())] > most * 1.001:
            best, most = Wild(port, first + at + _LAGS, float(offs[at])), removed[at]
    alone = most > _OVER_NEIGHBOURS * (float(near @ near) - most)
    variance = next(iter(signals.values())).var()
    matters = most > _OF_THE_RECORD * len(errors) * (errors.var() + FLOOR * variance)
    return best if alone and matters else None


def _clipped(x: Floats) -> Floats:
    """With its few farthest samples at no more than twice the distance of the next."""
    centred = x - np.median(x)
    top = 2 * np.partition(np.abs(centred), -_MOST - 1)[-_MOST - 1]
    return np.asarray(np.clip(centred, -top, top))


def _errors(signals: dict[str, Floats], kernels: dict[str, Floats]) -> Floats:
    errors = np.sum([np.convolve(signals[p], kernel, "valid") for p, kernel in kernels.items()], 0)
    return np.asarray(errors - np.median(errors))


def _model(signals: dict[str, Floats]) -> dict[str, Floats]:
    """For each signal, the kernel by which it enters the error of the first one's prediction."""
    windows = [
        np.lib.stride_tricks.sliding_window_view(x - x.mean(), _LAGS + 1) for x in signals.values()
    ]
    step = -(-len(windows[0]) // _FITTED)
    rows = np.hstack([window[::step, ::-1] for window in windows])
    gram = rows.T @ rows
    weights = np.linalg.lstsq(gram[1:, 1:], gram[1:, 0], rcond=1e-12)[0]
    return dict(zip(signals, np.append(1.0, -weights).reshape(len(signals), -1), strict=True))
