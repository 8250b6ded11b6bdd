"""Each channel's running means and deviations, over short and long spans.

A row of features starts with the channels, their means over each of the parameters' `spans`, and the linear
channels' deviations over each span but the first. A source starts as if it had been running normally.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats
from hccp_engine.features.clock import HELD, RESTART, SKIP, STARTING, Steps
from hccp_engine.parameters import Parameters

N_SPANS = 4

# What a row's running means hold. FRESH ones have just forgotten the past, and FADING ones still hold an
# upset though the sample is quiet.
PLAIN, FRESH, FADING = range(3)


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


def smoothed_width(linear: int, total: int) -> int:
    """The length of the features, and of a source's memory: the latest signals, means and mean squares."""
    return (1 + N_SPANS) * total + (N_SPANS - 1) * linear


@kernel
def soften(x: np.float32, limit: np.float32) -> np.float32:
    """Linear near 0 and a square root far from it, so that one wild reading does not fill the windows."""
    return np.float32(x / np.sqrt(np.float32(1) + abs(x) / limit))


def harden(y: NDArray[np.floating], limit: float) -> NDArray[np.floating]:
    """The inverse of `soften`."""
    half = np.abs(y) / (2 * limit)
    return np.asarray(y * (half + np.sqrt(1 + half * half)))


def in_deviations(p: Parameters, features: NDArray[np.floating]) -> NDArray[np.floating]:
    """Roughly undo the limits on features of linear channels."""
    return harden(harden(features, 1.0), p.soft_limit)


@kernel
def scaled(p: Parameters, scaling: Scaling, channels: Floats) -> Floats:
    result, limit = np.empty_like(channels), np.float32(p.soft_limit)
    for row in range(len(channels)):
        own, out = channels[row], result[row]
        for j in range(len(own)):
            out[j] = soften((own[j] - scaling.centre[j]) * scaling.inverse_scale[j], limit)
    return result


@kernel
def smooth(
    p: Parameters,
    scaling: Scaling,
    signals: Floats,
    slots: NDArray[np.int64],
    steps: Steps,
    glitches: NDArray[np.bool_],
    memories: Floats,
    upsets: NDArray[np.int64],
    features: Floats,
) -> NDArray[np.int8]:
    """Write the first columns of `features` from `scaled` channels, and return each row's mark.

    It advances `memories`, and in `upsets` the quiet ticks that each source still needs to end an upset.
    """
    total, linear, one = len(scaling.means), scaling.variances.shape[1], np.float32(1)
    squares_at, marks = (1 + N_SPANS) * total, np.zeros(len(signals), np.int8)
    for row in range(len(signals)):
        if steps[row] >= SKIP:
            continue
        x, memory, out, left = signals[row], memories[slots[row]], features[row], upsets[slots[row]]
        if steps[row] != HELD:
            if glitches[row]:
                memory = memory.copy()
            was_left, left = left, _still_upset(p, x[:linear], memory[squares_at:], left)
            if steps[row] in (RESTART, STARTING) or (was_left and not left):
                marks[row], left = FRESH, 0
                _forget(scaling, x, memory)
            if not glitches[row]:
                upsets[slots[row]] = left
            _advance(p, x, linear, memory)
        if 0 < left < p.quiet_ticks:
            marks[row] = FADING
        for j in range(squares_at):
            out[j] = soften(memory[j], one)
        for s in range(1, N_SPANS):
            at = squares_at + (s - 1) * linear
            means, squares, shown = memory[(s + 1) * total :], memory[at:], out[at:]
            for j in range(linear):
                shown[j] = soften(np.sqrt(max(squares[j] - means[j] * means[j], np.float32(0))), one)
    return marks


@kernel
def _advance(p: Parameters, x: Floats, linear: int, memory: Floats) -> None:
    total = len(x)
    for j in range(total):
        memory[j] = x[j]
    for s in range(N_SPANS):
        rate, means = np.float32(1 / p.spans[s]), memory[(s + 1) * total :]
        for j in range(total):
            means[j] = settled(means[j] + (x[j] - means[j]) * rate)
        if s:
            squares = memory[(1 + N_SPANS) * total + (s - 1) * linear :]
            for j in range(linear):
                squares[j] = settled(squares[j] + (x[j] * x[j] - squares[j]) * rate)


@kernel
def settled(x: np.float32) -> np.float32:
    """A constant sensor's means decay for ever, and would end as subnormal floats, which are very slow."""
    return x if abs(x) > np.float32(1e-15) else np.float32(0)


@kernel
def _still_upset(p: Parameters, signals: Floats, squares: Floats, left: int) -> int:
    """The quiet ticks still needed after this one. `squares` are the shortest span's mean squares."""
    loud, upset, quiet_level, upset_level = 0, 0, np.float32(p.quiet_level), np.float32(p.upset_level)
    for j in range(len(signals)):
        loud += signals[j] * signals[j] > quiet_level
        upset += squares[j] > upset_level
    if loud:
        return p.quiet_ticks if upset or left else 0
    return max(left - 1, 0)


@kernel
def _forget(scaling: Scaling, signals: Floats, memory: Floats) -> None:
    """Set the memory to what normal running would have left, given the latest signals."""
    total, linear = len(scaling.means), scaling.variances.shape[1]
    for s in range(N_SPANS):
        for j in range(total):
            mean = scaling.means[j] + scaling.persistence[s, j] * (signals[j] - scaling.means[j])
            memory[(s + 1) * total + j] = mean
            if s and j < linear:
                at = (1 + N_SPANS) * total + (s - 1) * linear + j
                memory[at] = mean * mean + scaling.variances[s - 1, j]
