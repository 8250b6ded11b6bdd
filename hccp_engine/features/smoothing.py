"""The last step of the features: each channel's running means and deviations, over short and long spans.

A row of features holds the channels, their means over each of `SPANS`, and the linear channels' deviations
over each span but the first. A source starts as if it had been running normally.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats
from hccp_engine.features.context import ASIDE, CONTINUE, FADING, RESTART, SKIP

SPANS = (3, 10, 32, 100)
_SOFT_LIMIT = 6.0

# Long spans would remember a large upset for hundreds of samples. They forget it once every channel has
# been quiet for a while. The levels are in squared deviations, after the soft limit.
_UPSET_LEVEL = 16.0
_QUIET_LEVEL = 12.0
_QUIET_SAMPLES = 24


class Scaling(NamedTuple):
    """Attributes:
    centre, inverse_scale: (channels,) give each linear channel mean 0 and deviation 1 in normal running.
    means: (channels,) in normal running, after the soft limit.
    persistence: (spans, channels) the regression of a running mean on the channel's latest value.
    variances: (spans − 1, linear channels) the usual running variances.
    """

    centre: Floats
    inverse_scale: Floats
    means: Floats
    persistence: Floats
    variances: Floats


def memory_size(linear: int, total: int) -> int:
    """The length of a source's memory: its means, its mean squares, and the samples left to end an upset."""
    return len(SPANS) * total + (len(SPANS) - 1) * linear + 1


@kernel
def soften(x: np.float32, limit: np.float32) -> np.float32:
    """Linear near 0 and a square root far from it, so that one wild reading does not fill the windows."""
    return np.float32(x / np.sqrt(np.float32(1) + abs(x) / limit))


def harden(y: NDArray[np.floating], limit: float) -> NDArray[np.floating]:
    """The inverse of `soften`."""
    half = np.abs(y) / (2 * limit)
    return np.asarray(y * (half + np.sqrt(1 + half * half)))


def in_deviations(features: NDArray[np.floating]) -> NDArray[np.floating]:
    """Roughly undo the limits on features of linear channels."""
    return harden(harden(features, 1.0), _SOFT_LIMIT)


@kernel
def scaled(scaling: Scaling, channels: Floats) -> Floats:
    result = np.empty_like(channels)
    for row in range(len(channels)):
        for j in range(channels.shape[1]):
            x = (channels[row, j] - scaling.centre[j]) * scaling.inverse_scale[j]
            result[row, j] = soften(x, np.float32(_SOFT_LIMIT))
    return result


@kernel
def smooth(
    scaling: Scaling, signals: Floats, slots: NDArray[np.int64], steps: NDArray[np.int8], memories: Floats
) -> Floats:
    """(rows, features) from `scaled` channels, advancing `memories` at each row's slot.

    It marks the rows that are FADING in `steps`.
    """
    total, linear, one = len(scaling.means), scaling.variances.shape[1], np.float32(1)
    squares_at = len(SPANS) * total
    result = np.zeros((len(signals), total + memories.shape[1] - 1), np.float32)
    for row in range(len(signals)):
        if steps[row] == SKIP:
            continue
        x, memory, out = signals[row], memories[slots[row]], result[row]
        if steps[row] == ASIDE:
            memory = memory.copy()
        if steps[row] == RESTART or _upset_is_over(x[:linear], memory[squares_at:]):
            _forget(scaling, x, memory)
        if steps[row] == CONTINUE and 0 < memory[-1] < _QUIET_SAMPLES:
            steps[row] = FADING
        for j in range(total):
            out[j] = x[j]
        for s in range(len(SPANS)):
            rate = np.float32(1 / SPANS[s])
            means, shown = memory[s * total : (s + 1) * total], out[(s + 1) * total : (s + 2) * total]
            for j in range(total):
                shown[j] = means[j] = _settled(means[j] + (x[j] - means[j]) * rate)
            if s:
                at = squares_at + (s - 1) * linear
                squares, shown = memory[at : at + linear], out[total + at : total + at + linear]
                for j in range(linear):
                    squares[j] = _settled(squares[j] + (x[j] * x[j] - squares[j]) * rate)
                    shown[j] = np.sqrt(max(squares[j] - means[j] * means[j], np.float32(0)))
        for j in range(len(out)):
            out[j] = soften(out[j], one)
    return result


@kernel
def _settled(x: np.float32) -> np.float32:
    """A constant sensor's means decay for ever, and would end as subnormal floats, which are very slow."""
    return x if abs(x) > np.float32(1e-15) else np.float32(0)


@kernel
def _upset_is_over(signals: Floats, squares: Floats) -> bool:
    """`squares` is the memory from the shortest span's mean squares on, so it ends with the countdown."""
    loud, upset = 0, 0
    for j in range(len(signals)):
        loud += signals[j] * signals[j] > np.float32(_QUIET_LEVEL)
        upset += squares[j] > np.float32(_UPSET_LEVEL)
    if loud:
        if upset or squares[-1]:
            squares[-1] = _QUIET_SAMPLES
        return False
    ends = bool(squares[-1] == 1)
    squares[-1] = max(squares[-1] - 1, 0)
    return ends


@kernel
def _forget(scaling: Scaling, signals: Floats, memory: Floats) -> None:
    """Set the memory to what normal running would have left, given the latest signals."""
    total, linear = len(scaling.means), scaling.variances.shape[1]
    for s in range(len(SPANS)):
        for j in range(total):
            mean = scaling.means[j] + scaling.persistence[s, j] * (signals[j] - scaling.means[j])
            memory[s * total + j] = mean
            if s and j < linear:
                memory[len(SPANS) * total + (s - 1) * linear + j] = mean * mean + scaling.variances[s - 1, j]
    memory[-1] = 0
