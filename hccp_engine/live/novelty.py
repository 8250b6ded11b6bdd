"""How far a signature is outside a class's range. The forest sees only what known faults move."""

import numpy as np

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats
from hccp_engine.features.pipeline import Signatures
from hccp_engine.parameters import Parameters

_UNIT_NOISE = 12.5  # the deviation in a signature of noise whose own is 1


@kernel
def novelty(p: Parameters, signature: Signatures, mean: Floats, deviation: Floats) -> float:
    """The length of what lies beyond the usual range, in deviations.

    It counts in whole 64ths, since a sum of floats would either not vectorise or depend on the processor.
    """
    squares, usual = np.int64(0), np.int32(64 * p.usual_deviations)
    for j in range(len(signature)):
        away = np.int32(abs(np.float32(signature[j]) - mean[j]) * np.float32(64) / deviation[j])
        beyond = max(np.int32(away - usual), np.int32(0))
        squares += np.int32(beyond * beyond)
    return float(np.sqrt(squares) / 64)


@kernel
def surprise(channels: Signatures, mean: Floats, deviation: Floats) -> float:
    """How far out the furthest channel is. None counts as steadier than noise of unit deviation."""
    furthest = np.int32(0)
    for j in range(len(channels)):
        scale = np.float32(64) / max(deviation[j], np.float32(_UNIT_NOISE))
        furthest = max(furthest, np.int32(abs(np.float32(channels[j]) - mean[j]) * scale))
    return float(furthest / 64)
