"""What the forest sees of a sample.

    admission → fleet → context → channels → smoothing
                     └→ modes ───────────→ trends

A row of features has `smoothing`'s columns, and then those of `trends`.
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel
from hccp_engine._native.matrix import Floats
from hccp_engine.features.admission import Admitted, admit
from hccp_engine.features.baseline import BLOCKS, LARGEST_Z, Baseline
from hccp_engine.features.channels import DIRECTIONS, RANK, Projection, channel_counts, channels
from hccp_engine.features.clock import CLOCK, SKIP, Steps
from hccp_engine.features.context import PAST_BLOCKS, RECENCY, contexts
from hccp_engine.features.fleet import KINSHIP, MOMENTS, Fleet, known_moments, standardise
from hccp_engine.features.health import LIMITS, VITALS
from hccp_engine.features.modes import Modes, mode_residuals
from hccp_engine.features.running import COMPARISON, Condition
from hccp_engine.features.smoothing import N_SPANS, Scaling, scaled, smooth, smoothed_width, soften
from hccp_engine.features.trends import DEVIATIONS, MEANS, TREND, TREND_BLOCKS, follow, squash
from hccp_engine.io.packing import as_records, require
from hccp_engine.parameters import Parameters

Signatures = NDArray[np.int8]
Ints = NDArray[np.int64]

SIGNATURE_STEP = 1 / 20


class LookBack(NamedTuple):
    """What the features remember of each source, in arrays with a row a slot."""

    clocks: NDArray[Any]
    vitals: NDArray[Any]
    moments: NDArray[Any]
    kinships: NDArray[Any]
    pasts: Floats
    recencies: NDArray[Any]
    memories: Floats
    upsets: Ints
    trend_memories: Floats
    ages: Ints


class Computed(NamedTuple):
    """(rows, width) features; what admission made of each row; and its mark from `smoothing`."""

    features: Floats
    admitted: Admitted
    marks: NDArray[np.int8]


@dataclass(frozen=True)
class Features:
    """Attributes:
    limits: (sensors,) see `health.py`.
    sources: the names of the fleet's rows.
    modes: of the readings' z-scores, if the model uses them; then of each source's own, if it uses those too.
    usual_variances: see `trends.follow`.
    """

    parameters: Parameters
    running: Condition
    limits: NDArray[Any]
    sources: tuple[str, ...]
    fleet: Fleet
    baseline: Baseline
    projection: Projection
    scaling: Scaling
    modes: tuple[Modes, ...]
    usual_variances: Floats

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {
            "parameters": asdict(self.parameters)
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Features:
        """Inside `unpacked`."""
        features = cls(
            Parameters.from_dict(stored["parameters"]),
            as_records(stored["running"], COMPARISON),
            as_records(stored["limits"], LIMITS),
            tuple(stored["sources"]),
            Fleet(*stored["fleet"]),
            Baseline(*stored["baseline"]),
            Projection(*stored["projection"]),
            Scaling(*stored["scaling"]),
            tuple(Modes(*modes) for modes in stored["modes"]),
            stored["usual_variances"],
        )
        features._check()
        return features

    def _check(self) -> None:
        """That every array has the shape that the kernels take for granted."""
        d, faults, known = self.sensors, len(self.projection.means), len(self.sources)
        linear, total = channel_counts(d, faults)
        context, width = BLOCKS * d, d + faults * RANK
        doubles = zip(
            [*self.fleet, *self.baseline[:2]],
            [(known, d), (known, d), (len(self.fleet.faults), d), (d,), (d,), (d,)],
            strict=True,
        )
        singles = zip(
            [*self.baseline[2:], *self.projection, *self.scaling, self.usual_variances],
            [
                *[(3 * d, context), (3 * d, context), (context, d)],
                (max(len(self.baseline.donors), 1), context),
                *[(context, width), (width,), (faults, DIRECTIONS, RANK), (faults, RANK), (faults, RANK)],
                *[(faults,), (total,), (total,), (total,), (N_SPANS, total), (N_SPANS - 1, linear)],
                (N_SPANS - 1, self.trend_channels),
            ],
            strict=True,
        )
        of_modes: list[tuple[Floats, tuple[int, ...]]] = [
            (m.points, (d, max(m.points.shape[-1], 1))) for m in self.modes
        ]
        of_modes += [(m.inverse_scale, (d,)) for m in self.modes]
        require(all(a.shape == shape and a.dtype == np.float64 for a, shape in doubles), "features")
        for array, shape in [*singles, *of_modes]:
            require(array.shape == shape and array.dtype == np.float32, "features")
            require(np.isfinite(array).all(), "features")
        require(np.isfinite([*self.baseline[:2], self.fleet.typical]).all(), "features")
        require(len(self.modes) <= 2 and self.limits.shape == (d,) and self.running.ndim == 1, "features")
        require(np.isin(self.running["sensor"], range(d)).all(), "running")
        require(all(isinstance(name, str) for name in self.sources), "sources")

    @property
    def sensors(self) -> int:
        return len(self.baseline.centre)

    @property
    def linear(self) -> int:
        """The number of linear channels."""
        return int(self.scaling.variances.shape[1])

    @property
    def trend_channels(self) -> int:
        """With one `Modes`, its residuals. With two, the source's own z-scores and residuals too."""
        return (0, 1, 3)[len(self.modes)] * self.sensors

    @cached_property
    def smoothed_width(self) -> int:
        return smoothed_width(self.linear, len(self.scaling.means))

    @cached_property
    def width(self) -> int:
        return self.smoothed_width + TREND_BLOCKS * self.trend_channels

    @cached_property
    def in_use(self) -> NDArray[np.bool_]:
        return np.asarray(self.baseline.inverse_scale != 0)

    @cached_property
    def source_rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.sources)}

    def look_back(self, slots: int) -> LookBack:
        """For so many new sources."""
        d = self.sensors
        return LookBack(
            *blank_admission(slots, d),
            *blank_fleet(slots, d),
            *blank_context(slots, d),
            np.zeros((slots, self.smoothed_width), np.float32),
            np.zeros(slots, np.int64),
            np.zeros((slots, TREND, self.trend_channels), np.float32),
            np.zeros(slots, np.int64),
        )

    def recognise(self, source: str, state: LookBack, slot: int) -> None:
        """Give a new slot what the history says of its source."""
        if (row := self.source_rows.get(source)) is not None:
            state.moments[slot] = known_moments(self.parameters, self.fleet, row)
            state.kinships["looks"][slot] = self.parameters.first_look
            state.vitals["value"][slot] = self.fleet.centres[row]

    def advance(self, values: NDArray[np.float64], times: Ints, slots: Ints, state: LookBack) -> Computed:
        """The features of each row, advancing the look-back of the source in its slot."""
        p, baseline = self.parameters.record, self.baseline
        admitted = Admitted(
            *admit(
                p, self.running, self.limits, self.in_use, values, times, slots, state.clocks, state.vitals
            )
        )
        values, steps, own = admitted.values, admitted.steps, None
        if self.parameters.warm_up:
            teaches = np.zeros(len(slots), np.int8)
            arguments = values, slots, steps, teaches, state.moments, state.kinships
            own = standardise(p, self.fleet, baseline.inverse_scale, *arguments)
        context, glitches = contexts(p, baseline, values, slots, steps, state.pasts, state.recencies)
        compared = compare(self.parameters, baseline, self.modes, values, own)
        features, marks = self.smoothed(
            channels(self.projection, context), compared, slots, steps, glitches, state
        )
        return Computed(features, admitted, marks)

    def smoothed(
        self,
        signals: Floats,
        compared: Floats,
        slots: Ints,
        steps: Steps,
        glitches: NDArray[np.bool_],
        state: LookBack,
    ) -> tuple[Floats, NDArray[np.int8]]:
        """The features and the marks, from `channels` and `compare`."""
        p, out = self.parameters.record, np.empty((len(slots), self.width), np.float32)
        out[steps >= SKIP] = 0
        signals = scaled(p, self.scaling, signals)
        marks = smooth(p, self.scaling, signals, slots, steps, glitches, state.memories, state.upsets, out)
        if self.modes:
            memory = state.trend_memories, state.ages
            follow(p, self.usual_variances, compared, slots, steps, glitches, marks, *memory, out)
        return out, marks

    def mean_columns(self, span: int) -> Ints:
        """(2, sensors) where the means of the z-scores and of the residuals are. `span` is an index."""
        return (1 + span) * len(self.scaling.means) + np.arange(2 * self.sensors).reshape(2, -1)

    def deviation_columns(self, span: int) -> Ints:
        """Likewise their deviations."""
        first = (1 + N_SPANS) * len(self.scaling.means) + (span - 1) * self.linear
        return first + np.arange(2 * self.sensors).reshape(2, -1)

    @cached_property
    def trend_columns(self) -> Ints:
        """(`TREND_BLOCKS`, groups of channels, sensors) where the features of `trends` are."""
        return np.arange(self.smoothed_width, self.width).reshape(
            TREND_BLOCKS, self.trend_channels // self.sensors, self.sensors
        )

    @cached_property
    def recent_columns(self) -> Ints:
        """(kinds, sensors) how each sensor has behaved of late.

        The kinds are the levels of its z-score and residual, and their spreads; then, if the model has them,
        the level and the spread of its last mode residual.
        """
        of_mode = self.trend_columns[[MEANS + 1, DEVIATIONS], -1:].reshape(-1, self.sensors)
        return np.concatenate([self.mean_columns(1), self.deviation_columns(1), of_mode])

    @cached_property
    def signature_columns(self) -> Ints:
        return np.append(self.recent_columns, np.arange(self.linear))

    @cached_property
    def steady(self) -> NDArray[np.bool_]:
        """(sensors,) which never moved in normal running, as set points and switches don't."""
        return np.asarray(self.limits["low"] == self.limits["high"])

    @cached_property
    def watched(self) -> tuple[Ints, Floats]:
        """What tells that a sensor itself is out of line, as a residual would not.

        Returns (kinds, sensors) columns of its level and spread, -1 for a steady sensor, and (kinds, 2) what
        those are at `stirred` and at `loud` deviations. In a fleet it is the level against the source's own.
        """
        p = self.parameters
        sizes = np.array([p.stirred, p.loud], np.float32)
        if len(self.modes) == 2:
            columns, limits = self.trend_columns[MEANS + 1, 1:2], [[squash(size) for size in sizes]]
        else:
            softened = [soften(soften(size, np.float32(p.soft_limit)), np.float32(1)) for size in sizes]
            columns, limits = self.recent_columns[[0, 2]], [softened, softened]
        return np.where(self.steady, -1, columns), np.array(limits, np.float32)

    @cached_property
    def signature_gains(self) -> Floats:
        """A sensor that never moved has no scale by which a change could be called large: its gain is 0."""
        of_sensors = np.tile(~self.steady, len(self.recent_columns) + 2)
        return np.append(of_sensors, np.ones(self.linear - 2 * self.sensors)).astype(np.float32)

    @cached_property
    def _signature_runs(self) -> Ints:
        """(runs, 2) the first column and the length of each stretch of successive `signature_columns`."""
        runs = np.split(self.signature_columns, np.flatnonzero(np.diff(self.signature_columns) != 1) + 1)
        return np.array([(run[0], len(run)) for run in runs], np.int64)

    def signatures(self, features: Floats) -> Signatures:
        """`recent_columns` and then the linear channels now, in steps of `SIGNATURE_STEP`."""
        return _quantise(features, self._signature_runs, self.signature_gains)


def blank_admission(slots: int, sensors: int) -> tuple[NDArray[Any], NDArray[Any]]:
    clocks, vitals = np.zeros(slots, CLOCK), np.zeros((slots, sensors), VITALS)
    clocks["last"] = clocks["tick"] = clocks["anchor"] = vitals["value"] = np.nan
    return clocks, vitals


def blank_fleet(slots: int, sensors: int) -> tuple[NDArray[Any], NDArray[Any]]:
    kinships = np.zeros(slots, KINSHIP)
    kinships["twin"] = -1
    return np.zeros((slots, sensors), MOMENTS), kinships


def blank_context(slots: int, sensors: int) -> tuple[Floats, NDArray[Any]]:
    return np.zeros((slots, PAST_BLOCKS * sensors), np.float32), np.zeros(slots, RECENCY)


def z_scores(baseline: Baseline, values: NDArray[np.float64]) -> Floats:
    z = (values - baseline.centre) * baseline.inverse_scale
    return z.clip(-LARGEST_Z, LARGEST_Z).astype(np.float32)


def compare(
    p: Parameters,
    baseline: Baseline,
    modes: tuple[Modes, ...],
    values: NDArray[np.float64],
    own: Floats | None,
) -> Floats:
    """(rows, trend channels)"""
    if not modes:
        return np.zeros((len(values), 0), np.float32)
    of_fleet = mode_residuals(modes[0], p.mode_neighbours, z_scores(baseline, values))
    if len(modes) == 1:
        return of_fleet
    own = np.zeros_like(of_fleet) if own is None else own
    return np.hstack([of_fleet, own, mode_residuals(modes[1], p.mode_neighbours, own)])


@kernel
def _quantise(features: Floats, runs: Ints, gains: Floats) -> Signatures:
    result, most = np.empty((len(features), len(gains)), np.int8), np.float32(127)
    for row in range(len(features)):
        at = 0
        for run in range(len(runs)):
            first, length = runs[run, 0], runs[run, 1]
            own, own_gains, out = features[row, first:], gains[at:], result[row, at:]
            for j in range(length):
                steps = np.rint(own_gains[j] * own[j] / np.float32(SIGNATURE_STEP))
                out[j] = np.int32(min(max(steps, -most), most))
            at += length
    return result
