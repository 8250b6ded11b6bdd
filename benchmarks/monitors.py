"""The usual tools of process monitoring: PCA to detect a fault, and QDA to name it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.workbench import Plant
from hccp_engine import Table
from hccp_engine.incidents.events import IncidentEvent

Matrix = NDArray[np.float64]

ON, OFF = 3, 10
PCA_METHOD = (
    f"PCA keeps 90% of the variance of normal running. An incident opens after {ON} samples in a row with T² "
    f"or Q above its 99.5th percentile on held-back normal running, and closes after {OFF} with neither."
)


def pca_abnormal(fitted: Matrix, held: Matrix, live: Matrix) -> NDArray[np.bool_]:
    """Which live rows are abnormal, from two sets of rows of normal running."""
    scaler = StandardScaler().fit(fitted)
    pca = PCA(0.9).fit(scaler.transform(fitted))

    def statistics(values: Matrix) -> Matrix:
        scaled = scaler.transform(values)
        scores = pca.transform(scaled)
        residuals = scaled - pca.inverse_transform(scores)
        return np.column_stack(
            [(scores**2 / pca.explained_variance_).sum(axis=1), (residuals**2).sum(axis=1)]
        )

    return (statistics(live) > np.quantile(statistics(held), 0.995, axis=0)).any(axis=1)


def isolated(fitted: Matrix, held: Matrix, live: Matrix) -> NDArray[np.bool_]:
    """The same by an isolation forest."""
    forest = IsolationForest(n_estimators=128, random_state=0).fit(fitted)
    return forest.score_samples(live) < np.quantile(forest.score_samples(held), 0.005)


def incidents_of(live: Table, abnormal: NDArray[np.bool_]) -> list[IncidentEvent]:
    """The last event of each."""
    incidents: list[IncidentEvent] = []
    for run in live.runs():
        is_open, streak = False, 0
        for row in run:
            streak = streak + 1 if abnormal[row] != is_open else 0
            if streak == (OFF if is_open else ON):
                is_open, streak, time = not is_open, 0, int(live.times[row])
                if is_open:
                    incidents.append(
                        IncidentEvent("", live.sources[row], "opened", *[time] * 4, True, [], [], [])
                    )
                else:
                    incidents[-1] = replace(incidents[-1], event="closed", time=time)
    return incidents


def qda_predictions(plant: Plant) -> NDArray[np.str_]:
    """From each sample and the two before it. The slight regularisation copes with constant sensors."""
    qda = make_pipeline(StandardScaler(), QuadraticDiscriminantAnalysis(reg_param=1e-8, tol=0))
    qda.fit(_lagged(plant.history), plant.history.labels.astype(str))
    return np.asarray(qda.predict(_lagged(plant.live)))


def _lagged(table: Table) -> NDArray[np.float64]:
    previous = np.empty(len(table), np.intp)
    for run in table.runs():
        previous[run] = np.append(run[0], run[:-1])
    return np.hstack([table.values, table.values[previous], table.values[previous[previous]]])
