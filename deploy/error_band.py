"""The largest burst of errors in a backtest, which the band in prometheus/recording.yml must allow for.

    python deploy/error_band.py MODEL FILE|tep [LABEL_DELAY [EPSILON]]

A window of time holds any number of labels, depending on the plant's pace, so every stretch counts.
"""

import sys

import numpy as np
from numpy.typing import NDArray

from hccp_engine import load_model, read_table, tep
from hccp_engine.evaluation.backtest import Backtest, backtest
from hccp_engine.evaluation.schedule import parse_label_delay, schedule

SLACK = 1.25


def burst(missed: NDArray[np.bool_], epsilon: float) -> float:
    """The most errors beyond SLACK × ε in any stretch of labels."""
    excess = np.concatenate([[0], np.cumsum(missed - SLACK * epsilon)])
    return float((excess - np.minimum.accumulate(excess)).max())


def bursts(run: Backtest) -> tuple[float, float]:
    """Over all classes, and for the worst single class."""
    rows = np.concatenate([labelled for _, labelled in schedule(run.table, run.label_delay)])
    truth = run.truth[rows]
    missed = ~run.sets[rows, truth]
    return burst(missed, run.epsilon), max(burst(missed[truth == c], run.epsilon) for c in np.unique(truth))


def main(model_file: str, file: str, delay: str = "20", epsilon: str = "0.05") -> None:
    model = load_model(model_file)
    table = tep.evaluation_runs() if file == "tep" else read_table(file, sensors=model.sensors)
    run = backtest(model, table, label_delay=parse_label_delay(delay), epsilon=float(epsilon))
    print("Largest burst: {:.0f} errors over all classes, {:.0f} in one class.".format(*bursts(run)))


if __name__ == "__main__":
    main(*sys.argv[1:])
