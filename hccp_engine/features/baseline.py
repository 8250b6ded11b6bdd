"""Normal running as one Gaussian over contexts, which stands in for whatever a context lacks.

A context is four blocks of z-scores: the sample, the two before it, and a running mean of those before.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.hashing import mix
from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats, dot

BLOCKS = 4
LARGEST_Z = 1e4
# An exact solve costs the cube of the number of blanks, and their number times the context's length.
_MOST_SOLVED, _MOST_SOLVED_TERMS, _SWEEPS = 96, 42_000, 6


class Baseline(NamedTuple):
    """Attributes:
    centre, inverse_scale: (sensors,) what turns a reading into a z-score. A sensor that was never seen
        has an inverse scale of 0, and is ignored.
    precision: (3 × sensors, context) the three samples' rows of the context's inverse covariance.
    factor: (3 × sensors, context) their rows of the covariance's upper Cholesky factor.
    residuals: (context, sensors) gives how far each reading is from what the rest predicts, in deviations.
    donors: (some, context) contexts of normal running, which lend their noise to missing readings.
    """

    centre: NDArray[np.float64]
    inverse_scale: NDArray[np.float64]
    precision: Floats
    factor: Floats
    residuals: Floats
    donors: Floats


@kernel
def extend(baseline: Baseline, context: Floats, known: int) -> None:
    """Set all but the first `known` places of a context to what those predict."""
    factor, expected = baseline.factor, np.zeros(len(context), np.float32)
    for i in range(known):
        if not np.isnan(context[i]):
            surprise, row, rest = (context[i] - expected[i]) / factor[i, i], factor[i, i:], expected[i:]
            for j in range(len(rest)):
                rest[j] += surprise * row[j]
    for i in range(known, len(context)):
        context[i] = min(max(expected[i], -LARGEST_Z), LARGEST_Z)


@kernel
def _donor(baseline: Baseline, context: Floats) -> Floats:
    """The one that the sample's own readings choose."""
    seed = np.uint64(0)
    for bits in context[: len(context) // BLOCKS].view(np.uint32):
        seed = mix(seed ^ np.uint64(bits))
    donor: Floats = baseline.donors[seed % np.uint64(len(baseline.donors))]
    return donor


@kernel
def lend_past(baseline: Baseline, context: Floats) -> None:
    """Add a donor's error to a past that is all guessed.

    The guess alone fits too well, so a source that sends too seldom would look stuck.
    """
    donor, d = _donor(baseline, context), len(context) // BLOCKS
    guess = donor.copy()
    extend(baseline, guess, d)
    for i in range(d, len(context)):
        context[i] += donor[i] - guess[i]


@kernel
def is_solved(blanks: int, context: Floats) -> bool:
    """Whether `fill` is exact for so many."""
    return blanks <= _MOST_SOLVED and blanks * len(context) <= _MOST_SOLVED_TERMS


@kernel
def fill(baseline: Baseline, context: Floats, missing: NDArray[np.int64]) -> None:
    """Fill in these places with what the rest of the context predicts, plus a donor's error in the same.

    The prediction alone would look like a stuck sensor, and the last value would break the ties to the other
    sensors. The earlier samples' are filled in again, because a controller's answer to a reading tells what
    it was.
    """
    precision = baseline.precision
    for place in missing:
        context[place] = 0
    donor, m = _donor(baseline, context), len(missing)
    if not is_solved(m, context):
        _relax(precision, donor, context, missing)
        return
    lower, x = np.zeros((m, m)), np.zeros(m)
    for i in range(m):  # Cholesky, and the first of its two solves
        row = precision[missing[i]]
        for j in range(i + 1):
            rest = float(row[missing[j]])
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = rest / lower[j, j] if j < i else np.sqrt(max(rest, 1e-9))
        pull = 0.0
        for j in range(len(context)):
            pull += float(row[j]) * (donor[j] - context[j])
        for k in range(i):
            pull -= lower[i, k] * x[k]
        x[i] = pull / lower[i, i]
    for i in range(m - 1, -1, -1):
        x[i] /= lower[i, i]
        for k in range(i):
            x[k] -= lower[i, k] * x[i]
        context[missing[i]] = min(max(x[i], -LARGEST_Z), LARGEST_Z)


@kernel
def _relax(precision: Floats, donor: Floats, context: Floats, missing: NDArray[np.int64]) -> None:
    """`fill` by a few sweeps of Gauss and Seidel's iteration, starting from the donor's own values."""
    difference = context - donor
    difference[missing] = 0
    m, places = len(missing), missing.astype(np.uint64)
    pulls, among = np.empty(m, np.float32), np.empty((m, m), np.float32)
    for i in range(m):
        row = precision[places[i]]
        pulls[i] = dot(row, difference)
        for j in range(m):
            among[i, j] = row[places[j]]
    for _ in range(_SWEEPS):
        for i in range(m):
            step, ties = pulls[i] / among[i, i], among[i]
            difference[places[i]] -= step
            for j in range(m):
                pulls[j] -= step * ties[j]
    for place in missing:
        context[place] = min(max(donor[place] + difference[place], -LARGEST_Z), LARGEST_Z)
