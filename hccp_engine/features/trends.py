"""Running means, deviations and trends of the channels that compare a source with its own normal running.

For each channel a row has `TREND_BLOCKS` features, block by block: its value, its mean over each of the
parameters' `fault_spans`, its deviation over each but the first, and its shortest mean less its longest.
"""

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats
from hccp_engine.features.clock import HELD, SKIP, Steps
from hccp_engine.features.smoothing import FRESH, N_SPANS, settled
from hccp_engine.parameters import Parameters

# The blocks of the features, and all but the last of them are the rows of a source's memory.
NOW, MEANS, DEVIATIONS, TREND = 0, 1, 1 + N_SPANS, 2 * N_SPANS
TREND_BLOCKS = TREND + 1

DEVIATION_GAIN, _TREND_GAIN = np.float32(10), np.float32(3)
_GRID = np.append(0, np.geomspace(0.01, 1e5, 200))
_SQUASHED = _GRID / (1 + _GRID**3 / 4) ** 0.25


@kernel
def squash(x: np.float32) -> np.float32:
    """Linear near 0 and a fourth root far from it. Like arcsinh, but with the same bits on any processor."""
    return np.float32(x / np.sqrt(np.sqrt(np.float32(1) + abs(x) * x * x * np.float32(0.25))))


def unsquash(y: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.asarray(np.sign(y) * np.interp(np.abs(y), _SQUASHED, _GRID))


@kernel
def follow(
    p: Parameters,
    usual: Floats,
    channels: Floats,
    slots: NDArray[np.int64],
    steps: Steps,
    glitches: NDArray[np.bool_],
    marks: NDArray[np.int8],
    memories: Floats,
    ages: NDArray[np.int64],
    features: Floats,
) -> None:
    """Write the last columns of `features`, advancing `memories` and `ages` at each row's slot.

    `usual` has the running variances of normal running, for each span but the first. A channel starts from
    those, and returns to them while its reading is missing.
    """
    width = channels.shape[1]
    for row in range(len(channels)):
        if steps[row] >= SKIP:
            continue
        memory, out = memories[slots[row]], features[row, features.shape[1] - TREND_BLOCKS * width :]
        age = ages[slots[row]]
        if steps[row] != HELD:
            age = 1 if marks[row] == FRESH else age + 1
            if glitches[row]:
                memory = memory.copy()
            else:
                ages[slots[row]] = age
            _advance(p, usual, channels[row], age, memory)
        for block in range(TREND):
            kept, shown = memory[block], out[block * width : (block + 1) * width]
            if block < DEVIATIONS:
                # Novelty reads this mean. Of few samples it is noisy, and many sensors add that up.
                youth = age / (2 * p.fault_spans[1] - 1) if block == MEANS + 1 else 1.0
                gain = np.float32(np.sqrt(min(youth, 1.0)))
                for j in range(width):
                    shown[j] = gain * kept[j]
            else:
                for j in range(width):
                    shown[j] = squash(DEVIATION_GAIN * np.sqrt(kept[j]))
        short, long, shown = memory[MEANS], memory[DEVIATIONS - 1], out[TREND * width :]
        for j in range(width):
            shown[j] = squash(_TREND_GAIN * (short[j] - long[j]))


@kernel
def _advance(p: Parameters, usual: Floats, channels: Floats, age: int, memory: Floats) -> None:
    now = memory[NOW]
    for j in range(len(channels)):
        now[j] = np.float32(0) if np.isnan(channels[j]) else squash(channels[j])
    for s in range(N_SPANS):
        means, rate = memory[MEANS + s], np.float32(1 / p.fault_spans[s])
        if s:
            variances, normal = memory[DEVIATIONS + s - 1], usual[s - 1]
            for j in range(len(now)):
                step = now[j] - means[j]
                target = normal[j] if np.isnan(channels[j]) else step * step
                variances[j] = (
                    normal[j] if age == 1 else settled(variances[j] + (target - variances[j]) * rate)
                )
        rate = max(rate, np.float32(1 / age))
        for j in range(len(now)):
            means[j] = settled(means[j] + (now[j] - means[j]) * rate)
