"""The sets of crepes and MAPIE over a stream. Each label joins their calibration when it arrives."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from benchmarks.peers.common import EPSILON, answer, crepes, mapie


class Votes(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes the forest's votes as its rows, so that calibrating again does not run the forest again."""

    def fit(self, X: Any, y: Any) -> Votes:
        self.classes_, self.n_features_in_ = np.arange(X.shape[1]), X.shape[1]
        return self

    def predict_proba(self, X: Any) -> Any:
        return X

    def predict(self, X: Any) -> Any:
        return X.argmax(axis=1)


def sets(question: dict[str, Any]) -> Any:
    np.random.seed(0)
    votes, truth, (known_votes, known) = question["votes"], question["truth"], question["calibration"]
    learner, result = Votes().fit(votes, truth), np.zeros(votes.shape, bool)
    for rows, labelled in question["schedule"]:
        model = {"forest": learner, "calibration": (known_votes, known)}
        if question["peer"] == "MAPIE":
            result[rows] = mapie(model).predict_set(votes[rows])[1][:, :, 0]
        elif question["guarantee"] == "overall":
            result[rows] = crepes(model).predict_p(votes[rows]) > EPSILON
        else:
            # `predict_p` with `class_cond` gives the same, but works out each class's p-value once a class.
            ranker = crepes(model, per_class=True).cc
            for label in learner.classes_:
                result[rows, label] = (
                    ranker.predict_p(1 - votes[rows, label], np.full(len(rows), label)) > EPSILON
                )
        known_votes, known = np.vstack([known_votes, votes[labelled]]), np.append(known, truth[labelled])
    return result


answer(sets)
