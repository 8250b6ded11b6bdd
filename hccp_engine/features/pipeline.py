"""What the forest sees of a sample: context, then channels, then their running means and deviations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats
from hccp_engine.features.baseline import BLOCKS, Baseline
from hccp_engine.features.channels import DIRECTIONS, RANK, Projection, channel_counts, channels
from hccp_engine.features.context import CONTINUE, RESTART, RESUME, SKIP, contexts, past_size
from hccp_engine.features.smoothing import SPANS, Scaling, memory_size, scaled, smooth
from hccp_engine.io.packing import require

Signatures = NDArray[np.int8]

SIGNATURE_STEP = 1 / 20
GAP = 100
"""A silence of this many usual intervals restarts a source's look-back."""
_MISSED = 1.5  # a silence of this many means that a sample was lost


@dataclass(frozen=True)
class Features:
    baseline: Baseline
    projection: Projection
    scaling: Scaling

    def __post_init__(self) -> None:
        d, faults = len(self.baseline.centre), len(self.projection.means)
        linear, total = channel_counts(d, faults)
        width = d + faults * RANK
        shapes = [
            *[
                (d,),
                (d,),
                (3 * d, BLOCKS * d),
                (3 * d, BLOCKS * d),
                (BLOCKS * d, d),
                (max(len(self.baseline.donors), 1), BLOCKS * d),
            ],
            *[
                (BLOCKS * d, width),
                (width,),
                (faults, DIRECTIONS, RANK),
                (faults, RANK),
                (faults, RANK),
                (faults,),
            ],
            *[(total,), (total,), (total,), (len(SPANS), total), (len(SPANS) - 1, linear)],
        ]
        arrays: list[Any] = [*self.baseline, *self.projection, *self.scaling]
        for i, (array, shape) in enumerate(zip(arrays, shapes, strict=True)):
            dtype = np.float64 if i < 2 else np.float32
            require(array.shape == shape and array.dtype == dtype and np.isfinite(array).all(), "features")

    @property
    def sensors(self) -> int:
        return len(self.baseline.centre)

    @property
    def linear(self) -> int:
        """The number of linear channels."""
        return int(self.scaling.variances.shape[1])

    @property
    def past_size(self) -> int:
        return past_size(self.sensors)

    @property
    def memory_size(self) -> int:
        return memory_size(self.linear, len(self.scaling.means))

    @property
    def width(self) -> int:
        return len(self.scaling.means) + self.memory_size - 1

    def advance(
        self,
        values: NDArray[np.float64],
        slots: NDArray[np.int64],
        steps: NDArray[np.int8],
        pasts: Floats,
        memories: Floats,
    ) -> Floats:
        """(rows, width) the features of each row, advancing the look-back of the source in its slot."""
        signals = channels(self.projection, contexts(self.baseline, values, slots, steps, pasts))
        return smooth(self.scaling, scaled(self.scaling, signals), slots, steps, memories)

    def mean_columns(self, span: int) -> NDArray[np.int64]:
        """(2, sensors) where the means of the z-scores and of the residuals are, over one of `SPANS`."""
        first = (1 + SPANS.index(span)) * len(self.scaling.means)
        return first + np.arange(2 * self.sensors).reshape(2, -1)

    def deviation_columns(self, span: int) -> NDArray[np.int64]:
        """Likewise their deviations."""
        first = (1 + len(SPANS)) * len(self.scaling.means) + (SPANS.index(span) - 1) * self.linear
        return first + np.arange(2 * self.sensors).reshape(2, -1)

    @cached_property
    def signature_columns(self) -> NDArray[np.int64]:
        recent = np.concatenate([self.mean_columns(10), self.deviation_columns(10)]).ravel()
        return np.append(recent, np.arange(self.linear))

    def signatures(self, features: Floats) -> Signatures:
        """How each sensor has behaved of late, in 4 × sensors columns, and then the linear channels now."""
        return _quantise(features, self.signature_columns)


@kernel
def _quantise(features: Floats, columns: NDArray[np.int64]) -> Signatures:
    result = np.empty((len(features), len(columns)), np.int8)
    for row in range(len(features)):
        for j, column in enumerate(columns):
            result[row, j] = min(max(np.rint(features[row, column] / np.float32(SIGNATURE_STEP)), -127), 127)
    return result


@kernel
def plan_steps(
    in_use: NDArray[np.bool_],
    values: NDArray[np.float64],
    times: NDArray[np.int64],
    slots: NDArray[np.int64],
    clocks: NDArray[np.float64],
) -> NDArray[np.int8]:
    """What each row means for its source's look-back. A row with under half of its readings is skipped.

    `clocks` (sources, 2) holds the time of each source's last sample, NaN before the first, and its usual
    interval, 0 before the second.
    """
    steps, needed = np.empty(len(times), np.int8), in_use.sum()
    for row in range(len(times)):
        present = 0
        for j in range(len(in_use)):
            present += in_use[j] & (not np.isnan(values[row, j]))
        if 2 * present < needed:
            steps[row] = SKIP
            continue
        last, usual = clocks[slots[row]]
        silence = times[row] - last
        if np.isnan(last) or 0 < GAP * usual < silence:
            steps[row], longest = RESTART, GAP * usual
        else:
            steps[row] = RESUME if silence < 0 or 0 < _MISSED * usual < silence else CONTINUE
            longest = 2 * usual
        clocks[slots[row], 0] = times[row]
        if silence > 0:
            clocks[slots[row], 1] = usual + (min(silence, longest) - usual) / 8 if usual else silence
    return steps
