"""The first step of the features: a sample beside its source's recent past, with the blanks filled in."""

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats, multiply
from hccp_engine.features.baseline import BLOCKS, LARGEST_Z, Baseline, extend, fill

_MEAN_SPAN = 8

# What a row means for its source's look-back. RESUME follows lost or shuffled samples: the last sample is not
# the one before this, so the context starts afresh, while the running means carry on. FADING is a quiet
# sample whose running means still hold an upset.
CONTINUE, RESTART, SKIP, ASIDE, RESUME, FADING = range(6)

# A reading that leaps from the last one, or from what the others predict, may be a glitch. That sample is
# scored aside, and the look-back takes the reading as missing. If it lasts, or comes again soon, it is no
# glitch, and the later samples are taken in. Both sizes are in deviations.
_LEAP, _RESIDUAL_LEAP = 7.0, 8.0
_LEAP_MEMORY = 10

_SETTLED = 24
_COUNT, _WARY = -2, -1


def past_size(sensors: int) -> int:
    return (BLOCKS - 1) * sensors + 2


@kernel
def contexts(
    baseline: Baseline,
    values: NDArray[np.float64],
    slots: NDArray[np.int64],
    steps: NDArray[np.int8],
    pasts: Floats,
) -> Floats:
    """(rows, context) for each row, advancing `pasts` at the row's slot, and marking leaps in `steps`.

    A source's past is the last three blocks of its next context, with NaN for missing readings; its count of
    samples since a break, until that has settled; and how long it still remembers a leap.
    """
    d = values.shape[1]
    result, residuals = np.zeros((len(values), BLOCKS * d), np.float32), np.empty((1, d), np.float32)
    for row in range(len(values)):
        if steps[row] == SKIP:
            continue
        context, past = result[row], pasts[slots[row]]
        for j in range(d):
            z = (values[row, j] - baseline.centre[j]) * baseline.inverse_scale[j]
            if baseline.inverse_scale[j]:
                context[j] = z if np.isnan(z) else min(max(z, -LARGEST_Z), LARGEST_Z)
        for i in range(len(context) - d):
            context[d + i] = past[i]
        for j in range(d):
            past[d + j], past[j] = past[j], context[j]
        if steps[row] in (RESTART, RESUME):
            past[_COUNT], past[_WARY] = _complete(baseline, context, 1), 0
        else:
            past[_COUNT] = _complete(baseline, context, int(past[_COUNT]) + 1)
            multiply(result[row : row + 1], baseline.residuals, residuals)
            steps[row] = ASIDE if _is_glitch(past, residuals[0]) else CONTINUE
        for j in range(d):
            mean = context[3 * d + j]
            past[2 * d + j] = mean + (context[2 * d + j] - mean) / np.float32(_MEAN_SPAN)
    return result


@kernel
def _complete(baseline: Baseline, context: Floats, count: int) -> int:
    """Fill in the context of the `count`th sample since a break, and return the count to keep.

    What came before the break is guessed afresh for each sample, since an earlier guess would clash with the
    readings that came since. The mean stays a guess until three whole samples have pinned it down.
    """
    known, absent = min(count, 3) * len(context) // BLOCKS, 0
    for i in range(known):
        absent += np.isnan(context[i])
    if count <= 3 or (count <= _SETTLED and not absent):
        extend(baseline, context, known)
    if not absent:
        return count if count < 3 else _SETTLED
    missing = np.flatnonzero(np.isnan(context[:known]))
    fill(baseline, context, missing)
    for _ in range(2 if count <= _SETTLED else 0):
        extend(baseline, context, known)
        fill(baseline, context, missing)
    return min(count, _SETTLED)


@kernel
def _is_glitch(past: Floats, residuals: Floats) -> bool:
    """Whether the latest sample of a past is the first to leap. If so, its leaping readings are blanked."""
    d, leaps, strays = len(residuals), 0, 0
    for j in range(d):
        leaps += abs(past[j] - past[d + j]) > _LEAP
        strays += abs(residuals[j]) > _RESIDUAL_LEAP
    is_first = not past[_WARY]
    past[_WARY] = _LEAP_MEMORY if leaps or strays else max(past[_WARY] - 1, 0)
    if not (is_first and past[_WARY]):
        return False
    for j in range(d):
        if abs(past[j] - past[d + j]) > _LEAP:
            past[j] = np.nan
    if strays:  # One wrong reading spoils the residuals of others too, but its own the most.
        past[np.abs(residuals).argmax()] = np.nan
    return True
