"""How a run of prediction sets measured up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine.answers import missed


def summarise(
    classes: Sequence[str],
    sets: NDArray[np.bool_],
    prediction: NDArray[np.integer],
    truth: NDArray[np.integer],
) -> dict[str, Any]:
    """Set sizes count over all samples, and errors over the labelled ones. A rate of nothing is None.

    Args:
        sets: (samples, classes)
        prediction, truth: (samples,) indices in `classes`. The truth is -1 where there is no label.
    """
    sizes, labelled = sets.sum(axis=1), truth >= 0
    misses, right = missed(sets, truth), prediction == truth

    def figures(judged: NDArray[np.bool_], sized: NDArray[np.bool_] | slice) -> dict[str, Any]:
        return {
            "labelled": int(judged.sum()),
            "errors": int(misses[judged].sum()),
            "error_rate": _mean(misses[judged]),
            "accuracy": _mean(right[judged]),
            "mean_set_size": _mean(sizes[sized]),
            "single_rate": _mean(sizes[sized] == 1),
            "multiple_rate": _mean(sizes[sized] > 1),
            "empty_rate": _mean(sizes[sized] == 0),
        }

    per_class = {
        classes[label]: figures(truth == label, truth == label) for label in np.unique(truth[labelled])
    }
    return {"scored": len(truth), **figures(labelled, slice(None)), "per_class": per_class}


def _mean(values: NDArray[Any]) -> float | None:
    return float(values.mean()) if len(values) else None
