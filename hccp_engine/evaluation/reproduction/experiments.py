"""The experiments behind figures 2 and 3 of the paper, on shuffled Tennessee Eastman samples."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine import tep
from hccp_engine.answers import missed
from hccp_engine.evaluation.reproduction.rivals import Floats, Labelled, cp_knn, icp_knn
from hccp_engine.paper.classifier import HCCPClassifier

EPSILONS = (0.01, 0.05, 0.20)
CURVE = np.arange(1, 101) / 200
"""The values of ε at which figure 3 is drawn. They include `EPSILONS`."""
METHODS = ("HCCP-KNN", "CP-KNN", "ICP-KNN")
MEASURES = ("error_rate", "single_rate", "multiple_rate", "empty_rate", "mean_set_size")
STEPS = 3
"""How many times a repeat reports progress."""

# Shares of the paper's 17,600 samples: 10,560 are known before the test. In figure 3, 6,000 of those are T.
_KNOWN, _TRAINING = 10_560 / 17_600, 6_000 / 17_600


@dataclass(frozen=True)
class Results:
    """Means over the shuffles.

    Attributes:
        errors: figure 2, (samples, EPSILONS) the errors made so far.
        curves: figure 3, (METHODS, CURVE, MEASURES).
    """

    repeats: int
    n_trees: int
    errors: Floats
    curves: Floats

    def summary(self) -> dict[str, Any]:
        """The figures at `EPSILONS`, ready for JSON."""
        tested = len(self.errors)
        return {
            "repeats": self.repeats,
            "trees": self.n_trees,
            "tested": tested,
            "figure_2": [
                {"epsilon": epsilon, "errors": errors, "error_rate": errors / tested}
                for epsilon, errors in zip(EPSILONS, self.errors[-1].tolist(), strict=True)
            ],
            "figure_3": [
                {"method": method, "epsilon": epsilon}
                | dict(zip(MEASURES, curve[np.searchsorted(CURVE, epsilon)].tolist(), strict=True))
                for epsilon in EPSILONS
                for method, curve in zip(METHODS, self.curves, strict=True)
            ],
        }


def paper_samples(folder: str | Path | None = None) -> Labelled:
    """The 800 samples after the onset in each of the 22 test runs, and their classes as numbers."""
    table = tep.evaluation_runs(folder)
    runs = [run[tep.TEST_ONSET :] for run in table.runs()]
    return table.values[np.concatenate(runs)], np.repeat(np.arange(len(runs)), [len(run) for run in runs])


def reproduce(
    samples: Labelled,
    *,
    repeats: int = 10,
    n_trees: int = 1000,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Callable[[], None] = lambda: None,
) -> Results:
    """Run both experiments on each of `repeats` shuffles."""
    errors, curves = [], []
    for random in np.random.default_rng(seed).spawn(repeats):
        order = random.permutation(len(samples[1]))
        values, classes = samples[0][order], samples[1][order]
        known, training = round(_KNOWN * len(order)), round(_TRAINING * len(order))
        T, V, S = (
            (values[part], classes[part]) for part in np.split(np.arange(len(order)), [training, known])
        )
        tau = random.random(len(S[1]))
        classifier = HCCPClassifier(
            n_trees, calibration_size=0, n_jobs=n_jobs, random_state=int(random.integers(2**32))
        )

        p_values = _online(classifier.fit(values[:known], classes[:known]), S, tau)
        errors.append(np.cumsum(np.take_along_axis(p_values, S[1][:, None], axis=1) <= EPSILONS, axis=0))
        progress()
        hccp = _online(classifier.fit(*T).learn(*V), S, tau)
        progress()
        # Unscaled, a Euclidean distance would hear only the few sensors with the largest numbers.
        scaled, n_classes = values / _scale(*T), len(classifier.classes_)
        rivals = (
            cp_knn((scaled, classes), tau, n_classes),
            icp_knn((scaled[:training], T[1]), (scaled[training:], classes[training:]), tau, n_classes),
        )
        curves.append([[_measure(p > epsilon, S[1]) for epsilon in CURVE] for p in (hccp, *rivals)])
        progress()
    return Results(repeats, n_trees, np.mean(errors, axis=0), np.mean(curves, axis=0))


def _scale(values: Floats, classes: NDArray[np.int64]) -> Floats:
    """Each sensor's deviation in normal running."""
    deviation = values[classes == 0].std(axis=0)
    return np.where(deviation > 0, deviation, 1)


def _online(classifier: HCCPClassifier, samples: Labelled, tau: Floats) -> Floats:
    """The p-values of each sample, which is learnt once it is predicted."""
    p_values = []
    for values, label, share in zip(*samples, tau, strict=True):
        p_values.append(classifier.p_values(values[None], share)[0])
        classifier.learn(values[None], [label])
    return np.array(p_values)


def _measure(sets: NDArray[np.bool_], classes: NDArray[np.int64]) -> list[float]:
    sizes = sets.sum(axis=1)
    return [
        float(np.mean(each)) for each in (missed(sets, classes), sizes == 1, sizes > 1, sizes == 0, sizes)
    ]
