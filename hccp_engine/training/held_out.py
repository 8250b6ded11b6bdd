"""The history as forests that had not seen it score it, and the detector's levels that follow from that."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hccp_engine._native.hashing import name_codes
from hccp_engine.features.pipeline import Features
from hccp_engine.incidents.budget import DAY, LEVELS, HeldOutNormal
from hccp_engine.incidents.detector import CLOSING, OPENING, WATCH, watch
from hccp_engine.incidents.signs import read_signs, roles
from hccp_engine.live.confirmed import Likeness
from hccp_engine.live.neighbours import Neighbours
from hccp_engine.live.score import Scored, weigh
from hccp_engine.parameters import Parameters
from hccp_engine.proximity.forest import Forest
from hccp_engine.training.folds import episodes
from hccp_engine.training.unseen import Unseen

_DOUBT_LIMITS = np.geomspace(1, 4, 9)
# The limit of the alarm lies above this share of held-out normal running, but modes that were held out whole
# must not lift it out of every fault's reach.
_ALARM_QUANTILE, _HIGHEST_ALARM_LIMIT = 0.98, 8.0
_LONE_NOVELTY_LIMIT = 4.0  # With no fault to compare with, novelty is all that can find one.


class HeldOut:
    """Attributes:
    scored: a row for each of the history's. One with no label is scored by the first fold's forest.
    """

    def __init__(self, features: Features, unseen: Unseen, folds: list[tuple[Forest, Neighbours]]) -> None:
        self._history = history = unseen.history
        p, recent, n = features.parameters, features.recent_columns.size, len(history.labels)
        self._roles = np.empty(n, np.int8)
        self.scored = Scored(np.empty((n, len(history.classes))), np.empty(n, np.int64), *np.empty((5, n)))
        for part, matrix, marks in unseen.parts(features):
            self._roles[part] = roles(history.steps[part], history.lies[part], marks)
            signatures, fold_of = features.signatures(matrix), history.folds[part].clip(0)
            for fold, (forest, neighbours) in enumerate(folds):
                if len(rows := np.flatnonzero(fold_of == fold)):
                    closeness, profiles = (
                        neighbours.closeness(forest.leaves(matrix[rows])),
                        neighbours.profiles(),
                    )
                    unconfirmed, classes = Likeness.none(len(rows)), len(profiles[0])
                    scored = weigh(p, closeness, profiles, signatures[rows], recent, unconfirmed, classes)
                    for column, values in zip(self.scored, scored, strict=True):
                        column[part.start + rows] = values

    def with_levels(self, p: Parameters) -> Parameters:
        """The limit of doubt is the one that finds the most held-out faults for the fewest false incidents.

        Few episodes make that a noisy measure, so it is smoothed over the limits, and a tie goes to the
        higher.
        """
        scored, history = self.scored, self._history
        alarms = (scored.doubt + scored.penalty)[history.clean]
        novelty = np.minimum(scored.novelty, scored.fault_novelty)[history.labels >= 0]
        p = replace(
            p,
            alarm_limit=float(np.quantile(alarms, _ALARM_QUANTILE).clip(p.alarm_limit, _HIGHEST_ALARM_LIMIT)),
            novelty_limit=p.novelty_limit if len(history.classes) > 1 else _LONE_NOVELTY_LIMIT,
            usual_novelty=max(float(np.quantile(novelty, 0.95)), p.usual_novelty),
        )
        found, _, troubled, share = np.array(
            [self._play(replace(p, doubt_limit=each), 1) for each in _DOUBT_LIMITS]
        ).T
        merit = gaussian_filter1d(found - troubled - 0.5 * found.max() * share, 1.5, mode="nearest")
        return replace(p, doubt_limit=float(_DOUBT_LIMITS[(merit + 0.1 * np.arange(len(merit))).argmax()]))

    def normal_running(self, p: Parameters) -> HeldOutNormal:
        false = np.array([self._play(p, level)[1] for level in LEVELS], np.int64)
        return HeldOutNormal(false, float((self._history.labels == 0).sum() * p.interval / DAY))

    def _play(self, p: Parameters, level: float) -> tuple[int, int, int, float]:
        """The faults found, the false incidents, the episodes with one, and the share of normal under one."""
        history, n = self._history, len(self._roles)
        signs = read_signs(p, level, self.scored, name_codes(history.classes), self._roles)
        watches = np.zeros(history.sources[-1] + 1, WATCH)
        changes, _ = watch(p.record, signs, history.times, history.sources, watches)
        openings, closings = (changes["row"][changes["event"] == event] for event in (OPENING, CLOSING))
        ends = np.append(closings, np.flatnonzero(np.diff(history.sources, prepend=-1)))
        latest = np.full((2, n), -1)
        latest[0, openings], latest[1, ends] = openings, ends
        opened, ended = np.maximum.accumulate(latest, axis=1)
        faults = episodes(history.sources, (history.given > 0).astype(np.int64))[
            openings[history.labels[openings] > 0]
        ]
        normal = history.labels == 0
        false = history.episodes[openings[normal[openings]]]
        return (
            len(np.unique(faults)),
            len(false),
            len(np.unique(false)),
            float((opened > ended)[normal].mean()),
        )
