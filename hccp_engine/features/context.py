"""A sample beside its source's recent past, with the blanks filled in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats, multiply
from hccp_engine.features.baseline import BLOCKS, LARGEST_Z, Baseline, extend, fill, is_solved, lend_past
from hccp_engine.features.clock import CONTINUE, HELD, RESUME, Steps
from hccp_engine.parameters import Parameters

PAST_BLOCKS = BLOCKS - 1

RECENCY = np.dtype(
    [
        ("known", np.int64),  # ticks since a break, until the context has settled
        ("wary", np.int64),  # ticks for which a leap is still remembered
    ]
)

_SETTLED = 24


@kernel
def contexts(
    p: Parameters,
    baseline: Baseline,
    values: NDArray[np.float64],
    slots: NDArray[np.int64],
    steps: Steps,
    pasts: Floats,
    recencies: NDArray[Any],
) -> tuple[Floats, NDArray[np.bool_]]:
    """(rows, context) and whether each row may be a glitch, advancing the past at each row's slot.

    A source's past is the last three blocks of its next context, with NaN for missing readings. A glitch is
    scored, but the look-back takes its leaping readings as missing.
    """
    d, glitches = values.shape[1], np.zeros(len(values), np.bool_)
    result, residuals = np.zeros((len(values), BLOCKS * d), np.float32), np.empty((1, d), np.float32)
    for row in range(len(values)):
        if steps[row] >= HELD:
            continue
        context, past, recency = result[row], pasts[slots[row]], recencies[slots[row]]
        for j in range(d):
            z = (values[row, j] - baseline.centre[j]) * baseline.inverse_scale[j]
            if baseline.inverse_scale[j]:
                context[j] = z if np.isnan(z) else min(max(z, -LARGEST_Z), LARGEST_Z)
        for i in range(len(context) - d):
            context[d + i] = past[i]
        for j in range(d):
            past[d + j], past[j] = past[j], context[j]
        blanks = _blanks(context[: PAST_BLOCKS * d])
        if steps[row] == CONTINUE:
            recency.known = _complete(baseline, context, recency.known + 1)
            multiply(result[row : row + 1], baseline.residuals, residuals)
            glitches[row] = _is_glitch(p, past, recency, residuals[0])
        else:
            recency.known, recency.wary = _complete(baseline, context, 1), 0
        if steps[row] == CONTINUE and not glitches[row] and not is_solved(blanks, context):
            for i in range(2 * d):  # So many are too costly to fill in again with each later sample.
                past[i] = context[i]
        for j in range(d):
            mean = context[3 * d + j]
            past[2 * d + j] = mean + (context[2 * d + j] - mean) / np.float32(p.mean_span)
        if steps[row] == RESUME:
            lend_past(baseline, context)
    return result, glitches


@kernel
def _blanks(values: Floats) -> int:
    count = 0
    for i in range(len(values)):
        count += np.isnan(values[i])
    return count


@kernel
def _complete(baseline: Baseline, context: Floats, count: int) -> int:
    """Fill in the context of the `count`th sample since a break, and return the count to keep.

    What came before the break is guessed afresh for each sample, since an earlier guess would clash with the
    readings that came since. The mean stays a guess until three whole samples have pinned it down, and
    is not guessed again after those where too many readings are missing to solve for.
    """
    known = min(count, 3) * len(context) // BLOCKS
    absent = _blanks(context[:known])
    if count <= 3 or (count <= _SETTLED and not absent):
        extend(baseline, context, known)
    if not absent:
        return count if count < 3 else _SETTLED
    missing = np.flatnonzero(np.isnan(context[:known]))
    fill(baseline, context, missing)
    for _ in range(2 if count <= (_SETTLED if is_solved(absent, context) else 3) else 0):
        extend(baseline, context, known)
        fill(baseline, context, missing)
    return min(count, _SETTLED)


@kernel
def _is_glitch(p: Parameters, past: Floats, recency: Any, residuals: Floats) -> bool:
    """Whether the latest sample of a past is the first to leap. If so, its leaping readings are blanked."""
    d, leaps, strays = len(residuals), 0, 0
    for j in range(d):
        leaps += abs(past[j] - past[d + j]) > p.leap
        strays += abs(residuals[j]) > p.residual_leap
    is_first = not recency.wary
    recency.wary = p.leap_memory if leaps or strays else max(recency.wary - 1, 0)
    if not (is_first and recency.wary):
        return False
    for j in range(d):
        if abs(past[j] - past[d + j]) > p.leap:
            past[j] = np.nan
    if strays:  # One wrong reading spoils the residuals of others too, but its own the most.
        past[np.abs(residuals).argmax()] = np.nan
    return True
