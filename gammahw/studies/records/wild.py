"""Wild samples: single values, such as clicks, that would swamp every mean square of a record.

A short autoregressive model with the input as a second regressor explains any linear plant down to
its noise. A sample is wild if changing it alone removes nearly all of that model's error around it,
and that is a part of the whole record's error that matters.
"""

from typing import NamedTuple

import numpy as np

from gammahw.arrays import Floats
from gammahw.design.limits import FLOOR
from gammahw.design.signal import SignalSpec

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
    u: Floats, d: Floats | None, spec: SignalSpec
) -> tuple[Floats, Floats | None, tuple[Wild, ...]]:
    """`tamed` for a recording with a desired signal. Any other signal is left as it is."""
    return (u, d, ()) if d is None or spec.built_in else tamed(u, d, spec.horizon)


def tamed(u: Floats, d: Floats, horizon: int | None) -> tuple[Floats, Floats, tuple[Wild, ...]]:
    """The signals with each wild sample replaced by what its neighbours imply, and those samples.

    With a `horizon`, `d` is the input that many samples ahead.
    """
    if len(u) < 20 * _AROUND:
        return u, d, ()
    signals = {"u": u} if horizon else {"d": d, "u": u}
    found: dict[tuple[str, int], float] = {}
    # A wild sample bends the model, so it can take a second round to put it right.
    for _ in range(2 * _MOST + 1):
        wild, explained = _wildest(signals)
        if wild is None:
            break
        place = wild.port, wild.sample
        signals[wild.port] = signals[wild.port].copy()
        signals[wild.port][wild.sample] -= wild.by
        found[place] = found.get(place, 0.0) + wild.by
    if not 0 < len(found) <= _MOST or wild or not explained:
        return u, d, ()
    if horizon:
        signals["d"] = np.concatenate([signals["u"][horizon:], d[-horizon:]])
    return signals["u"], signals["d"], tuple(Wild(*place, by) for place, by in found.items())


def _wildest(signals: dict[str, Floats]) -> tuple[Wild | None, bool]:
    """The wildest sample, if any is wild, and whether the model explains the first signal."""
    scale = max(float(np.abs(x).max()) for x in signals.values()) or 1.0
    centred = {port: (x - x.mean()) / scale for port, x in signals.items()}
    kernels, target = _model(centred), next(iter(centred.values()))
    errors = sum(np.convolve(centred[port], kernel, "valid") for port, kernel in kernels.items())
    assert isinstance(errors, np.ndarray)
    errors -= errors.mean()
    total, variance = float(errors @ errors), float(target @ target)
    peak = int(np.abs(errors).argmax())
    first = max(peak - _AROUND, 0)
    near, best, most = errors[first : peak + _AROUND], None, 0.0
    for port, kernel in kernels.items():
        if power := float(kernel @ kernel):
            offs = np.correlate(near, kernel, "valid") / power
            at = int(np.abs(offs).argmax())
            if (removed := offs[at] ** 2 * power) > most:
                best, most = Wild(port, first + at + _LAGS, float(offs[at]) * scale), removed
    alone = most > _OVER_NEIGHBOURS * (float(near @ near) - most)
    matters = most > _OF_THE_RECORD * (total + FLOOR * variance)
    return best if alone and matters else None, total < variance / 2


def _model(signals: dict[str, Floats]) -> dict[str, Floats]:
    """For each signal, the kernel by which it enters the error of the first one's prediction."""
    windows = [np.lib.stride_tricks.sliding_window_view(x, _LAGS + 1) for x in signals.values()]
    step = -(-len(windows[0]) // _FITTED)
    rows = np.hstack([window[::step, ::-1] for window in windows])
    gram = rows.T @ rows
    weights = np.linalg.lstsq(gram[1:, 1:], gram[1:, 0], rcond=1e-12)[0]
    return dict(zip(signals, np.append(1.0, -weights).reshape(len(signals), -1), strict=True))
