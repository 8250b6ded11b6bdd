"""The paper's method in Python, against split conformal prediction on the same forest."""

import numpy as np

from benchmarks.environments import named
from benchmarks.timing import batches, duration, figure, median_seconds, one_core, print_table
from benchmarks.workbench import Workbench
from hccp_engine import HCCPClassifier
from hccp_engine.evaluation.reproduction.experiments import paper_samples

BATCH = 256
_WORK = {
    "one": "p-values, one sample",
    "batch": f"the same in batches of {BATCH}, a sample",
    "online": "predict then learn, one sample",
}


def time_calls(
    classifier: HCCPClassifier, X: np.ndarray, y: np.ndarray, budget: float = 3
) -> dict[str, float]:
    """Seconds a sample. Fresh rows for each call keep the caches as cold as they are in use."""

    def predict_and_learn(rows: slice) -> None:
        classifier.p_values(X[rows])
        classifier.learn(X[rows], y[rows])

    def predict(size: int) -> float:
        return median_seconds(classifier.p_values, (X[rows] for rows in batches(len(X), size)), budget) / size

    return {
        "one": predict(1),
        "batch": predict(BATCH),
        "online": median_seconds(predict_and_learn, batches(min(len(X), 200), 1), budget),
    }


def run(bench: Workbench) -> None:
    trees, training, calibration = (10, 600, 456) if bench.quick else (1000, 6000, 4560)
    X, y = paper_samples()
    order = np.random.default_rng(0).permutation(len(y))[: training + calibration + 7040]
    T, V, S = ((X[rows], y[rows]) for rows in np.split(order, [training, training + calibration]))
    classifier = HCCPClassifier(trees, calibration_size=0, n_jobs=-1, random_state=0).fit(*T).learn(*V)
    forest = classifier.set_params(n_jobs=None).forest_.set_params(n_jobs=None)
    with one_core():
        ours = time_calls(classifier, *S)
        theirs = bench.ask_peer(
            "classifiers", {"forest": forest, "calibration": V, "samples": S, "batch": BATCH}
        )
    print_table(
        "The classifier",
        f"Shuffled TEP samples, 22 classes, {trees:,} trees, |T| = {training:,}, |V| = {calibration:,}. "
        "Medians on one core. crepes and MAPIE get the same forest and calibrate on V, over all classes, "
        "which is their faster mode. MAPIE gives sets, not p-values. online-cp holds V alone.",
        ("Work", "hccp", "Peer", "Its time", "hccp is faster by"),
        [
            (what, duration(ours[work]), named(name), duration(took), f"{figure(took / ours[work])}×")
            for work, what in _WORK.items()
            for (done, name), took in theirs.items()
            if done == work
        ],
    )
