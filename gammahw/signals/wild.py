"""Wild samples: a few values, such as a click, that would swamp every mean square of a record.

A short autoregressive model with the input as a second regressor explains any linear plant down to
its noise. Samples are wild if changing them alone removes nearly all of that model's error around
them, and that is a part of the whole record's error that matters.
"""

from typing import NamedTuple

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.limits import FLOOR

_LAGS, _AROUND, _FITTED = 12, 32, 1 << 15
_MOST = 8
"""More clicks than this are no accidents, and belong to the signal."""
_WIDTHS = (1, 2, 3, 4, 6, 8)
"""Of a click, in samples. With no input to tell it from a pulse, a predictor's has only one."""
_OVER_NEIGHBOURS = 4.0
"""Times the error that is left around it: for white noise, 16 standard deviations."""
_OF_THE_RECORD = 0.01


class Wild(NamedTuple):
    """A sample of "u" or "d", and by how much it is off."""

    port: str
    sample: int
    by: float


class _Click(NamedTuple):
    """Neighbouring samples, by how much each is off, and the squared error that this explains."""

    port: str
    start: int
    by: Floats
    removed: float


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
    given, places = dict(signals), set[tuple[str, int]]()
    # A click bends the model, so it can take a second round to put it right.
    for _ in range(2 * _MOST + 1):
        click = _wildest(signals)
        if click is None:
            break
        signals[click.port] = signals[click.port].copy()
        signals[click.port][click.start : click.start + len(click.by)] -= click.by
        places |= {(click.port, click.start + at) for at in range(len(click.by))}
    clicks = sum((port, at - 1) not in places for port, at in places)
    if not 0 < clicks <= _MOST or click or not _better_explained(signals, given):
        return u, d, ()
    wilds = tuple(
        Wild(port, at + delay if port == "d" else at, scale * (given[port][at] - signals[port][at]))
        for port, at in sorted(places)
    )
    signals = {port: x * scale for port, x in signals.items()}
    if horizon:
        return signals["u"][:length], signals["u"][horizon:], wilds
    return np.append(signals["u"], u[length - delay :]), np.append(d[:delay], signals["d"]), wilds


def _better_explained(changed: dict[str, Floats], given: dict[str, Floats]) -> bool:
    """Whether a model explains the first signal once `changed`, and better than any did before."""
    before, after = (_errors(each, _model(each)).var() for each in (given, changed))
    return bool(after < min((1 - _OF_THE_RECORD) * before, next(iter(changed.values())).var() / 2))


def _wildest(signals: dict[str, Floats]) -> _Click | None:
    """The largest click, as narrow as it can be, if there is any."""
    # A model that saw a huge sample of the input would learn to do without the input.
    kernels = _model({port: _clipped(x) for port, x in signals.items()})
    errors = _errors(signals, kernels)
    peak = int(np.abs(errors).argmax())
    first = max(peak - _AROUND, 0)
    near, variance = errors[first : peak + _AROUND], next(iter(signals.values())).var()
    matters = _OF_THE_RECORD * len(errors) * (errors.var() + FLOOR * variance)
    if not (power := float(near @ near)) > matters:
        return None
    # A sample at the very end of the record has shown only the start of its kernel.
    count = len(near) if peak + _AROUND >= len(errors) else len(near) - _LAGS
    for width in _WIDTHS if len(signals) > 1 else _WIDTHS[:1]:
        best = _Click("", 0, np.zeros(0), 0.0)
        for port, kernel in kernels.items():
            effects = np.array([np.convolve(one, kernel)[: len(near)] for one in np.eye(len(near))])
            for at in range(max(peak - first - _LAGS - width, 0), count - width + 1):
                columns = effects[at : at + width].T
                by = np.linalg.lstsq(columns, near, rcond=1e-9)[0]
                # Where either signal explains it as well, the first is taken.
                if (removed := float(near @ columns @ by)) > best.removed * 1.001:
                    best = _Click(port, first + at + _LAGS, by, removed)
        if best.removed > max(_OVER_NEIGHBOURS * width * (power - best.removed), matters):
            return best
    return None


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
